package tree

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// form is how a Go type becomes JSON.
type form uint8

const (
	byKind    form = iota // as its reflect.Kind suggests
	marshaled             // by rules that we leave to encoding/json
	asQuantity
	asIntOrString
	asBase64
	asTime
)

// goType is what reading a Go type takes.
type goType struct {
	form   form
	fields []goField // sorted by name
}

type goField struct {
	name                string
	index               []int
	form                form
	omitEmpty, omitZero bool
}

// goTypes caches describe, by reflect.Type.
var goTypes sync.Map

func describe(t reflect.Type) *goType {
	if known, ok := goTypes.Load(t); ok {
		return known.(*goType)
	}
	described := &goType{form: formOf(t)}
	if described.form == byKind && t.Kind() == reflect.Struct {
		described.fields, _ = fieldsOf(t, nil)
	}
	goTypes.Store(t, described)
	return described
}

func formOf(t reflect.Type) form {
	pointer := reflect.PointerTo(t)
	switch {
	case t == reflect.TypeFor[resource.Quantity]():
		return asQuantity
	case t == reflect.TypeFor[intstr.IntOrString]():
		return asIntOrString
	case t == reflect.TypeFor[metav1.Time]():
		return asTime
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()), pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return marshaled
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return asBase64
	case t.Kind() == reflect.Map && t.Key().Kind() != reflect.String, t.Kind() == reflect.Float32, t == reflect.TypeFor[json.Number]():
		return marshaled
	case t.Kind() == reflect.Struct:
		if _, simple := fieldsOf(t, nil); !simple {
			return marshaled
		}
	}
	return byKind
}

// fieldsOf lists a struct's JSON fields. It is not simple if it uses what API types never do: an embedded pointer,
// the string option, or one name twice.
func fieldsOf(t reflect.Type, at []int) (fields []goField, simple bool) {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, rest, _ := strings.Cut(tag, ",")
		options, index := strings.Split(rest, ","), slices.Concat(at, f.Index)
		switch inline := f.Anonymous && name == ""; {
		case tag == "-":
		case inline && f.Type.Kind() == reflect.Struct:
			inner, simple := fieldsOf(f.Type, index)
			if !simple {
				return nil, false
			}
			fields = append(fields, inner...)
		case f.Anonymous && (inline || !f.IsExported()), slices.Contains(options, "string"):
			return nil, false
		case f.IsExported():
			fields = append(fields, goField{
				name: cmp.Or(name, f.Name), index: index, form: formOf(f.Type),
				omitEmpty: slices.Contains(options, "omitempty"), omitZero: slices.Contains(options, "omitzero"),
			})
		}
	}
	slices.SortFunc(fields, func(a, b goField) int { return strings.Compare(a.name, b.name) })
	distinct := slices.CompactFunc(slices.Clone(fields), func(a, b goField) bool { return a.name == b.name })
	return fields, len(distinct) == len(fields)
}

func (f *goField) omits(v reflect.Value) bool {
	if f.omitZero {
		if zeroer, ok := reflect.TypeAssert[interface{ IsZero() bool }](addressOf(v)); ok {
			return zeroer.IsZero()
		}
		if v.IsZero() {
			return true
		}
	}
	switch v.Kind() {
	case reflect.Struct:
		return false
	case reflect.Array, reflect.Map, reflect.Slice, reflect.String:
		return f.omitEmpty && v.Len() == 0
	default:
		return f.omitEmpty && v.IsZero()
	}
}

// addressOf returns a pointer to v, or to a copy if v has no address.
func addressOf(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v.Addr()
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer
}
