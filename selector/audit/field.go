package audit

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// A field is a place in an object, reached by JSON names whether the object is typed or unstructured. One parser thus
// serves both, and every version of a kind, without converting the many fields that no rule reads.
//
// A missing field reads as zero. So does one of the wrong type, and the first such is recorded.
type field struct {
	// value is nil, a JSON scalar, or a struct's pointer, a map or a slice.
	value   any
	reading *reading
	path    string // only when tracing
}

// A reading is one pass over an object. Paths cost allocations, so they are kept only on a second pass, after an error.
type reading struct {
	validator *validator
	tracing   bool
	err       error
}

func (f field) fail(err error) {
	if f.reading.err == nil {
		f.reading.err = fmt.Errorf("%s: %w", strings.TrimPrefix(f.path, "."), err)
	}
}

func (f field) mismatch(want string) {
	got := fmt.Sprintf("%#v", f.value)
	switch reflect.ValueOf(f.value).Kind() {
	case reflect.Map, reflect.Pointer, reflect.Struct:
		got = "an object"
	case reflect.Slice:
		got = "a list"
	case reflect.String:
	default:
		if want == "a string" {
			got += "; put it in quotes"
		}
	}
	f.fail(fmt.Errorf("want %s, got %s", want, got))
}

func (f field) child(value any, separator, name string) field {
	child := field{value: value, reading: f.reading}
	if f.reading.tracing {
		child.path = f.path + separator + name
	}
	return child
}

func (f field) exists() bool { return f.value != nil }

func (f field) isMap() bool { return reflect.ValueOf(f.value).Kind() == reflect.Map }

// at follows a path of names with dots between. The empty path leads nowhere.
func (f field) at(path string) field {
	for name := range strings.SplitSeq(path, ".") {
		f = f.child(f.member(name), ".", name)
	}
	return f
}

func (f field) member(name string) any {
	switch value := f.value.(type) {
	case nil:
		return nil
	case map[string]any:
		return value[name]
	}
	switch v := reflect.Indirect(reflect.ValueOf(f.value)); {
	case v.Kind() == reflect.Struct:
		if index, ok := jsonFields(v.Type())[name]; ok {
			return plain(v.FieldByIndex(index))
		}
	case v.Kind() == reflect.Map && v.Type().Key() == reflect.TypeFor[string]():
		return plain(v.MapIndex(reflect.ValueOf(name)))
	default:
		f.mismatch("an object")
	}
	return nil
}

func (f field) items() iter.Seq[field] {
	return func(yield func(field) bool) {
		switch list := reflect.ValueOf(f.value); list.Kind() {
		case reflect.Invalid:
		case reflect.Slice:
			for i := range list.Len() {
				item := f.child(plain(list.Index(i)), "[", "")
				if f.reading.tracing {
					item.path += strconv.Itoa(i) + "]"
				}
				if !yield(item) {
					return
				}
			}
		default:
			f.mismatch("a list")
		}
	}
}

func (f field) text() string {
	text, ok := f.value.(string)
	if !ok && f.exists() {
		f.mismatch("a string")
	}
	return text
}

func (f field) texts() (texts []string) {
	for item := range f.items() {
		texts = append(texts, item.text())
	}
	return texts
}

// words returns the member of a map that is a list with commas between. Its name may have dots.
func (f field) words(name string) []string {
	return strings.Fields(strings.ReplaceAll(f.child(f.member(name), ".", name).text(), ",", " "))
}

// textMap returns a copy of a map of strings. A null value is the empty string, as on the API server.
func (f field) textMap() map[string]string {
	switch m := f.value.(type) {
	case nil:
		return nil
	case map[string]string:
		return maps.Clone(m)
	case map[string]any:
		texts, keys := make(map[string]string, len(m)), maps.Keys(m)
		if f.reading.tracing {
			keys = slices.Values(slices.Sorted(keys)) // The same error each time.
		}
		for key := range keys {
			texts[key] = f.child(m[key], ".", key).text()
		}
		return texts
	}
	if v, want := reflect.ValueOf(f.value), reflect.TypeFor[map[string]string](); v.CanConvert(want) {
		return f.child(v.Convert(want).Interface(), "", "").textMap()
	}
	f.mismatch("a map of strings")
	return nil
}

func (f field) flag() bool {
	flag, ok := f.value.(bool)
	if !ok && f.exists() {
		f.mismatch("true or false")
	}
	return flag
}

func (f field) number() int {
	switch v := reflect.ValueOf(f.value); {
	case !v.IsValid():
	case v.CanInt() && v.Int() == int64(int32(v.Int())):
		return int(v.Int())
	case v.CanFloat() && math.Abs(v.Float()) <= math.MaxInt32 && v.Float() == math.Trunc(v.Float()):
		return int(v.Float()) // encoding/json decodes every number so.
	default:
		f.mismatch("a 32-bit integer")
	}
	return 0
}

func (f field) intOrString() intstr.IntOrString {
	if text, ok := f.value.(string); ok {
		return intstr.FromString(text)
	}
	return intstr.FromInt(f.number())
}

// plain turns part of a typed object into the value of a field.
func plain(v reflect.Value) any {
	switch v.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.Pointer, reflect.Interface:
		return plain(v.Elem())
	case reflect.String:
		return v.String()
	case reflect.Map, reflect.Slice:
		if v.IsNil() {
			return nil
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[intstr.IntOrString]() {
			either := v.Interface().(intstr.IntOrString)
			if either.Type == intstr.String {
				return either.StrVal
			}
			return either.IntVal
		}
		if v.CanAddr() {
			v = v.Addr()
		}
	}
	return v.Interface()
}

var jsonFieldCache sync.Map // reflect.Type to map[string][]int

// jsonFields returns the index of each field of a struct by its JSON name, those of inlined structs included.
func jsonFields(t reflect.Type) map[string][]int {
	if cached, ok := jsonFieldCache.Load(t); ok {
		return cached.(map[string][]int)
	}
	fields := map[string][]int{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct {
			for name, index := range jsonFields(f.Type) {
				if _, shadowed := fields[name]; !shadowed {
					fields[name] = slices.Concat(f.Index, index)
				}
			}
		} else if name != "" && f.IsExported() {
			fields[name] = f.Index
		}
	}
	jsonFieldCache.Store(t, fields)
	return fields
}
