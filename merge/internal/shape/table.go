package shape

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/json"
)

//go:generate go -C ../../../test run ./merge/gentable -o ../merge/internal/shape/table.txt

// table has a line for each struct that the built-in kinds use, sorted:
//
//	NAME [ATTRIBUTE...] <tab> FIELD:SPEC[=DEFAULT] ...
//
// An attribute is "atomic", or the apiVersion of a kind after "@". A spec is any of the prefixes "!" (required),
// "*" (a pointer), "{}" (a map of), "[]" (a list of), "[set]" and "[KEY,...]", and then a scalar, a NAME, or
// NAME? where some other value may stand for the struct.
//
//go:embed table.txt
var table string

// index is the table by line and by kind.
var index struct {
	once  sync.Once
	lines []string
	kinds map[[2]string]string // apiVersion and kind to name
}

func loadIndex() {
	index.lines = strings.Split(strings.TrimSpace(table), "\n")
	index.kinds = map[[2]string]string{}
	for _, line := range index.lines {
		if name, apiVersion := kindOfLine(line); apiVersion != "" {
			index.kinds[[2]string{apiVersion, name[strings.LastIndexByte(name, '.')+1:]}] = name
		}
	}
}

func kindOfLine(line string) (name, apiVersion string) {
	head, _, _ := strings.Cut(line, "\t")
	name, _, _ = strings.Cut(head, " ")
	_, apiVersion, _ = strings.Cut(head, "@")
	return name, apiVersion
}

func lookUp(name string) (line string, ok bool) {
	index.once.Do(loadIndex)
	i, _ := slices.BinarySearch(index.lines, name)
	if i == len(index.lines) {
		return "", false
	}
	found, _ := kindOfLine(index.lines[i])
	return index.lines[i], found == name
}

// ShortName turns an OpenAPI model name, such as io.k8s.api.core.v1.Pod, into the table's: core.v1.Pod.
func ShortName(model string) string {
	if _, name, ok := strings.Cut(model, ".pkg.apis."); ok && strings.HasPrefix(model, "io.k8s.") {
		return name
	}
	return strings.TrimPrefix(model, "io.k8s.api.")
}

// NameOfKind returns the name of a built-in kind's type, or "".
func NameOfKind(apiVersion, kind string) string {
	index.once.Do(loadIndex)
	return index.kinds[[2]string{apiVersion, kind}]
}

// KindOfModel returns the built-in kind that has this OpenAPI model name, or empty strings.
func KindOfModel(model string) (apiVersion, kind string) {
	if line, ok := lookUp(ShortName(model)); ok {
		if name, apiVersion := kindOfLine(line); apiVersion != "" {
			return apiVersion, name[strings.LastIndexByte(name, '.')+1:]
		}
	}
	return "", ""
}

// Loader builds types from the table as they are asked for. It is safe for concurrent use.
type Loader struct {
	Flags  Flags                            // given to every type
	Finish func(name string, t *Type) *Type // adds rules to a named type

	mu    sync.Mutex // guards types
	types map[string]*Type

	finished sync.Map // what Named has returned, which every merge of a custom resource asks for again
}

// Named returns a type of the table, or nil.
func (l *Loader) Named(name string) *Type {
	if t, ok := l.finished.Load(name); ok {
		return t.(*Type)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.types == nil {
		l.types = map[string]*Type{}
	}
	t := l.named(name)
	if t != nil {
		l.finished.Store(name, t)
	}
	return t
}

func (l *Loader) named(name string) *Type {
	line, ok := lookUp(name)
	if !ok {
		return nil
	}
	if t := l.types[name]; t != nil {
		return t
	}
	head, fields, _ := strings.Cut(line, "\t")
	t := &Type{Kind: Struct, Flags: l.Flags, Fields: make(map[string]*Type, strings.Count(fields, " ")+1)}
	if strings.Contains(head, " atomic") {
		t.Flags |= Whole
	}
	l.types[name] = t // a recursive type finds itself here, and shares Fields
	for field := range strings.FieldsSeq(fields) {
		key, spec, _ := strings.Cut(field, ":")
		t.Fields[key] = l.field(spec)
	}
	l.types[name] = l.Finish(name, t)
	return l.types[name]
}

func (l *Loader) field(spec string) *Type {
	if t := l.types[":"+spec]; t != nil {
		return t
	}
	rest, defaultJSON, hasDefault := strings.Cut(spec, "=")
	rest, required := strings.CutPrefix(rest, "!")
	rest, pointer := strings.CutPrefix(rest, "*")
	t := l.value(rest).Clone()
	if required {
		t.Flags |= Required
	}
	if !pointer {
		t.Flags |= Plain
	}
	if hasDefault {
		t.Defaults = []any{nil}
		_ = json.Unmarshal([]byte(defaultJSON), &t.Defaults[0]) // the generator wrote it
	}
	l.types[":"+spec] = t
	return t
}

func (l *Loader) value(spec string) *Type {
	t := &Type{Flags: l.Flags}
	if elem, ok := strings.CutPrefix(spec, "{}"); ok {
		t.Kind, t.Elem = Map, l.value(elem)
		return t
	}
	if list, ok := strings.CutPrefix(spec, "["); ok {
		keys, elem, _ := strings.Cut(list, "]")
		t.Kind, t.Elem = List, l.value(elem)
		if keys == "set" {
			t.Flags, t.Order = t.Flags|Set, Unordered
		} else if keys != "" {
			t.Keys, t.Order = SplitKeys(strings.Split(keys, ",")), Unordered
		}
		return t
	}
	switch spec {
	case "any":
	case "string":
		t.Kind = String
	case "number":
		t.Kind = Number
	case "bool":
		t.Kind = Bool
	case "intstr":
		t.Kind = IntOrString
	case "quantity":
		t.Kind = Quantity
	case "millis":
		t.Kind, t.Flags = Quantity, t.Flags|Rounded
	case "bytes":
		t.Kind = Bytes
	case "opaque":
		t.Kind = Opaque
	default:
		name, orOther := strings.CutSuffix(spec, "?")
		if t = l.named(name); orOther { // the struct, or some other value
			t = t.Clone()
			t.Kind = Any
		}
	}
	return t
}

// SplitKeys turns keys such as "resource.name" into paths.
func SplitKeys(keys []string) [][]string {
	paths := make([][]string, len(keys))
	for i, key := range keys {
		paths[i] = strings.Split(key, ".")
	}
	return paths
}
