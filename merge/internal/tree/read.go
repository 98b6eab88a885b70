package tree

import (
	"math"
	"reflect"
)

// Read returns the tree of a value, as encoding/json would write it. Errors call it by this name.
func (a *Arena) Read(name string, value any) *Node {
	n := a.New(name, Null)
	a.set(n, value)
	return n
}

func (a *Arena) set(n *Node, value any) {
	switch v := value.(type) {
	case string:
		n.Kind, n.Str = String, v
	case map[string]any:
		if v != nil {
			n.Kind, n.source = Map, value
		}
	case int64:
		n.Kind, n.Num = Int, v
	case []any:
		if v != nil {
			n.Kind, n.source = List, value
		}
	case bool:
		n.setBool(v)
	case float64:
		a.setFloat(n, v)
	case nil:
	default:
		a.setValue(n, reflect.ValueOf(value))
	}
}

func (n *Node) setBool(b bool) {
	if n.Kind = Bool; b {
		n.Num = 1
	}
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func (a *Arena) setFloat(n *Node, f float64) {
	if !isFinite(f) {
		a.Fail(n, "%v is not a JSON number", f)
		return
	}
	n.Kind, n.Num = Float, int64(math.Float64bits(f))
}

// open reads the children of n.
func (a *Arena) open(n *Node) {
	source := n.source
	n.source = nil
	switch source := source.(type) {
	case map[string]any:
		if picked := n.kids; picked != nil || a.reserve(n, len(source)) {
			for key, value := range source {
				if find(picked, key) == nil {
					a.set(a.add(n, key), value)
				}
			}
			Sort(n.kids)
		}
	case []any:
		if a.reserve(n, len(source)) {
			for _, value := range source {
				a.set(a.add(n, ""), value)
			}
		}
	case *reflect.Value:
		a.openValue(n, *source)
	}
}

// pick reads one entry of a sparse map.
func (a *Arena) pick(n *Node, key string) *Node {
	if entry := find(n.kids, key); entry != nil {
		return entry
	}
	source := n.source.(map[string]any)
	value, ok := source[key]
	if !ok || n.kids == nil && !a.reserve(n, len(source)) {
		return nil
	}
	entry := a.add(n, key)
	a.set(entry, value)
	return entry
}

// reserve makes room for the children of n, if the limits allow.
func (a *Arena) reserve(n *Node, size int) bool {
	if !a.admit(n, size) {
		return false
	}
	n.kids = a.NewList(size)
	return true
}

// admit counts more children of n against the limits.
func (a *Arena) admit(n *Node, size int) bool {
	if a.count += size; a.count > MaxValues {
		a.Fail(n, "the objects hold more than %d values", MaxValues)
	}
	if n.depth >= MaxDepth {
		a.Fail(n, "nested deeper than %d levels, or cyclic", MaxDepth)
	}
	return a.Err == nil
}

func (a *Arena) add(parent *Node, key string) *Node {
	n := &a.nodes.Take(1)[0]
	n.Key, n.Parent, n.Index, n.depth = key, parent, int32(len(parent.kids)), parent.depth+1
	parent.kids = append(parent.kids, n)
	return n
}
