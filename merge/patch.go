package merge

import (
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// mostOperations is how many operations one map or list gets before it is replaced instead. The server accepts 10,000.
const mostOperations = 1000

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	From  string `json:"from,omitempty"`
	Path  string `json:"path"`
	Value *any   `json:"value,omitempty"`
}

// patcher writes the JSON patch from the observed tree to one derived from it.
//
// Observed may show less than the server holds: a Go type may lack fields, and a cache may drop some. So the patch names
// single values, and tests each assumption under which it would otherwise erase what it cannot see.
type patcher struct {
	*walk
	ops []operation
}

func (w *walk) operations(old, n *tree.Node) []operation {
	p := patcher{walk: w}
	if version := w.At(old, "metadata", "resourceVersion"); version.Text() != "" {
		p.add("replace", "/metadata/resourceVersion", version) // a stale one makes a Conflict, which a failed test does not
	}
	p.fields("", old, n)
	return p.ops
}

func (p *patcher) add(op, path string, value *tree.Node) {
	p.ops = append(p.ops, operation{Op: op, Path: path, Value: new(p.Export(value))})
}

func pointerTo(path, key string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

func pointerAt(path string, index int) string { return path + "/" + strconv.Itoa(index) }

func (p *patcher) fields(path string, old, n *tree.Node) {
	p.Differences(old, n, func(key string, before, after *tree.Node) {
		path := pointerTo(path, key)
		switch {
		case after == nil:
			if before.IsContainer() {
				p.add("test", path, before)
			}
			p.ops = append(p.ops, operation{Op: "remove", Path: path})
		case before != nil && before.Kind != tree.Null:
			p.change(path, before, after)
		default:
			if after.IsContainer() || isRecord(after.Str) || after.Type != nil && after.Type.Has(shape.CreateOnly) {
				p.add("test", path, nil)
			}
			p.add("add", path, after)
		}
	})
}

func (p *patcher) change(path string, old, n *tree.Node) {
	if n.Parent == old.Parent {
		start := len(p.ops)
		if n.Kind == tree.Map {
			p.fields(path, old, n)
		} else {
			p.items(path, old, n)
		}
		if len(p.ops)-start <= mostOperations {
			return
		}
		p.ops = p.ops[:start]
		p.add("test", path, old)
	}
	p.add("replace", path, n)
}

// items edits a list's items where they stand, then removes, and then moves and adds.
func (p *patcher) items(path string, old, n *tree.Node) {
	start := len(p.ops)
	if slices.ContainsFunc(p.Kids(n), func(item *tree.Node) bool { return p.Origin(old, item) == nil }) {
		p.testLength(path, len(p.Kids(old))) // or we might add an item that is there
	}
	kept := make([]bool, len(p.Kids(old)))
	for _, item := range p.Kids(n) {
		if origin := p.Origin(old, item); origin != nil {
			if kept[origin.Index] = true; origin != item {
				at := pointerAt(path, int(origin.Index))
				p.identify(at, old, origin)
				p.change(at, origin, item)
			}
		}
	}
	var waiting []*tree.Node // the items that are not in their final place yet, in their present order
	for i, item := range slices.Backward(p.Kids(old)) {
		if kept[i] {
			waiting = append(waiting, item)
			continue
		}
		p.identify(pointerAt(path, i), old, item)
		p.ops = append(p.ops, operation{Op: "remove", Path: pointerAt(path, i)})
	}
	slices.Reverse(waiting)
	for i, item := range p.Kids(n) {
		switch origin := p.Origin(old, item); {
		case len(p.ops)-start > mostOperations:
			return
		case origin == nil:
			p.add("add", pointerAt(path, i), item)
		case origin == waiting[0]:
			waiting = waiting[1:]
		default:
			j := slices.Index(waiting, origin)
			p.identify(pointerAt(path, i+j), old, item)
			p.ops = append(p.ops, operation{Op: "move", From: pointerAt(path, i+j), Path: pointerAt(path, i)})
			waiting = slices.Delete(waiting, j, j+1)
		}
	}
}

// testLength tests a list's length, for which there is no operation, by where a marker lands when it is appended.
func (p *patcher) testLength(path string, length int) {
	marker, end := new(any("end of list")), pointerAt(path, length)
	p.ops = append(p.ops, operation{Op: "add", Path: path + "/-", Value: marker}, operation{Op: "test", Path: end, Value: marker},
		operation{Op: "remove", Path: end})
}

// identify tests that the server has this item at path: by its keys, or else by its first value.
func (p *patcher) identify(path string, list, item *tree.Node) {
	keys := p.LabelKeys(list, item)
	for _, key := range keys {
		at := path
		for _, field := range key {
			at = pointerTo(at, field)
		}
		p.add("test", at, p.At(item, key...))
	}
	if keys == nil {
		p.testFirstValue(path, item)
	}
}

func (p *patcher) testFirstValue(path string, n *tree.Node) bool {
	if !n.IsContainer() && !n.IsZero() { // a Go type shows zero values that the server may lack
		p.add("test", path, n)
		return true
	}
	for i, kid := range p.Kids(n) {
		at := pointerTo(path, kid.Key)
		if n.Kind == tree.List {
			at = pointerAt(path, i)
		}
		if p.testFirstValue(at, kid) {
			return true
		}
	}
	return false
}
