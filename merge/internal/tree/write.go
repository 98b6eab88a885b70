package tree

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Export returns n as unstructured content that shares nothing with any input.
func (a *Arena) Export(n *Node) any {
	if n == nil {
		return nil
	}
	if n.source != nil && !a.irregular {
		budget := MaxValues - a.count
		if copied, ok := copyContent(n.source, MaxDepth-int(n.depth), &budget); ok {
			a.count = MaxValues - budget
			return copied
		}
		a.irregular = true
	}
	kids := a.Kids(n)
	switch n.Kind {
	case Map:
		m := make(map[string]any, len(kids))
		for _, kid := range kids {
			m[kid.Key] = a.Export(kid)
		}
		return m
	case List:
		list := make([]any, len(kids))
		for i, kid := range kids {
			list[i] = a.Export(kid)
		}
		return list
	case String:
		return n.Str
	case Int:
		return n.Num
	case Float:
		return n.Float()
	case Bool:
		return n.Num != 0
	default:
		return nil
	}
}

// copyContent copies a part of an object that nothing has read, such as its managedFields, without making nodes.
// It gives up at a limit, and on any value that a JSON decoder would not have made.
func copyContent(value any, depth int, budget *int) (_ any, ok bool) {
	switch v := value.(type) {
	case nil, string, int64, bool:
		return value, true
	case float64:
		return value, isFinite(v)
	case map[string]any:
		if *budget -= len(v); v == nil || depth <= 0 || *budget < 0 {
			return nil, false
		}
		m := make(map[string]any, len(v))
		for key, entry := range v {
			if m[key], ok = copyContent(entry, depth-1, budget); !ok {
				return nil, false
			}
		}
		return m, true
	case []any:
		if *budget -= len(v); v == nil || depth <= 0 || *budget < 0 {
			return nil, false
		}
		list := make([]any, len(v))
		for i, item := range v {
			if list[i], ok = copyContent(item, depth-1, budget); !ok {
				return nil, false
			}
		}
		return list, true
	}
	return nil, false
}

// Origin returns the child of old that n, a child of a tree derived from old, was derived from or still is.
// It is nil for a new value.
func (a *Arena) Origin(old, n *Node) *Node {
	switch {
	case n.Parent != old:
		return nil
	case old.Kind == List:
		return old.kids[n.Index]
	default:
		i, _ := search(old.kids, n.Key)
		return old.kids[i]
	}
}

// Differences calls f for each entry in which two maps do not have the same node. A missing entry is nil.
func (a *Arena) Differences(old, n *Node, f func(key string, before, after *Node)) {
	before, after := a.Kids(old), a.Kids(n)
	for len(before) > 0 || len(after) > 0 {
		switch {
		case len(before) > 0 && len(after) > 0 && before[0].Key == after[0].Key:
			if before[0] != after[0] {
				f(before[0].Key, before[0], after[0])
			}
			before, after = before[1:], after[1:]
		case len(after) == 0 || len(before) > 0 && before[0].Key < after[0].Key:
			f(before[0].Key, before[0], nil)
			before = before[1:]
		default:
			f(after[0].Key, nil, after[0])
			after = after[1:]
		}
	}
}

// Store changes v, which is settable and reads as old, to read as n. It writes only what differs, so that a struct
// keeps what JSON does not show, and never through a pointer, map or slice that v held before.
func (a *Arena) Store(v reflect.Value, old, n *Node) {
	edited := old != nil && n != nil && n.Parent == old.Parent && describe(v.Type()).form == byKind
	switch kind := v.Kind(); {
	case old == n:
	case n == nil:
		v.SetZero()
	case edited && kind == reflect.Pointer:
		target := reflect.New(v.Type().Elem())
		target.Elem().Set(v.Elem())
		a.Store(target.Elem(), old, n)
		v.Set(target)
	case edited && kind == reflect.Struct:
		a.storeStruct(v, old, n)
	case edited && kind == reflect.Map:
		a.storeMap(v, old, n)
	case edited && kind == reflect.Slice:
		items := reflect.MakeSlice(v.Type(), len(n.kids), len(n.kids))
		for i, kid := range n.kids {
			origin := a.Origin(old, kid)
			if origin != nil {
				items.Index(i).Set(v.Index(int(origin.Index)))
			}
			a.Store(items.Index(i), origin, kid)
		}
		v.Set(items)
	case n.Kind == String && v.Type() == reflect.TypeFor[string]():
		v.SetString(n.Str)
	default:
		v.SetZero()
		data, err := json.Marshal(a.Export(n))
		if err == nil {
			err = utiljson.Unmarshal(data, v.Addr().Interface())
		}
		if err != nil {
			a.Fail(n, "does not fit a %s: %w", v.Type(), err)
		}
	}
}

func (a *Arena) storeStruct(v reflect.Value, old, n *Node) {
	fields := describe(v.Type()).fields
	a.Differences(old, n, func(key string, before, after *Node) {
		i, ok := slices.BinarySearchFunc(fields, key, func(f goField, key string) int { return strings.Compare(f.name, key) })
		if ok {
			a.Store(v.FieldByIndex(fields[i].index), before, after)
		}
	})
}

func (a *Arena) storeMap(v reflect.Value, old, n *Node) {
	m := reflect.MakeMapWithSize(v.Type(), len(n.kids))
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for _, kid := range n.kids {
		key.SetString(kid.Key)
		origin := a.Origin(old, kid)
		if origin != nil {
			value.Set(v.MapIndex(key))
		}
		a.Store(value, origin, kid)
		m.SetMapIndex(key, value)
	}
	v.Set(m)
}
