package merge

import (
	"slices"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// others are the records of the other controllers that share the object.
type others struct {
	m       *Merger // nil once records has been read, or if there are none to read
	subject subject
	object  *tree.Node

	records []*tree.Node
	items   map[*tree.Node][]*tree.Node // for a list in a record, its item for each observed one
}

// isShared reports whether another controller's record claims o too.
func (w *walk) isShared(o *tree.Node) bool {
	if m := w.others.m; m != nil {
		w.others.m = nil
		for _, a := range w.Kids(w.At(w.others.object, "metadata", "annotations")) {
			if isRecord(a.Str) && a.Key != m.annotation && !slices.Contains(m.adoptAnnotations, a.Key) {
				if last := w.lastOf(&w.others.subject, a.Str); last != nil {
					w.others.records = append(w.others.records, last)
				}
			}
		}
	}
	return slices.ContainsFunc(w.others.records, func(record *tree.Node) bool { return w.claim(record, o) != nil })
}

// claim returns the part of a record that stands for o.
func (w *walk) claim(record, o *tree.Node) *tree.Node {
	if o.Parent == nil {
		return record
	}
	parent := w.claim(record, o.Parent)
	if !parent.Is(tree.List) || o.Parent.Kind != tree.List {
		return w.Get(parent, o.Key)
	}
	if w.others.items[parent] == nil {
		items := make([]*tree.Node, len(w.Kids(o.Parent)))
		for i, j := range w.pairAll(o.Parent.Type, parent, o.Parent) {
			if j != none {
				items[j] = w.Kids(parent)[i]
			}
		}
		if w.others.items == nil {
			w.others.items = map[*tree.Node][]*tree.Node{}
		}
		w.others.items[parent] = items
	}
	return w.others.items[parent][o.Index]
}
