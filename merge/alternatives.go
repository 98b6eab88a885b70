package merge

import (
	"slices"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// isSet reports whether desired's map d asks for this field.
func (w *walk) isSet(d *tree.Node, field string) bool {
	n := w.Get(d, field)
	return n != nil && !n.Soft
}

// isRival reports whether desired has chosen an alternative to o, an entry of the map at in.
func (w *walk) isRival(in *position, o *tree.Node) bool {
	for _, group := range in.t.OneOf {
		chosen := func(d *tree.Node) bool { return !d.Soft && slices.Contains(group, d.Key) }
		if slices.Contains(group, o.Key) && slices.ContainsFunc(w.Kids(in.d), chosen) {
			return !w.isBlank(o.Type, o, in.o)
		}
	}
	return false
}

// sourceOf returns the sibling from which the server fills a field, or "".
func (w *walk) sourceOf(t *shape.Type, field string) string {
	for _, m := range t.Mirrors {
		if m.Field == field {
			return m.Source
		}
	}
	return ""
}

// isMirrored reports whether an entry of the map n repeats the sibling from which the server fills it.
// Of two fields that mirror each other, that is true of both.
func (w *walk) isMirrored(t *shape.Type, n, entry *tree.Node) bool {
	source := w.sourceOf(t, entry.Key)
	return source != "" && w.equal(shape.Unknown, entry, w.Get(n, source))
}

// settle removes from n, the merged map at p, what the changes have made stale or illegal.
func (w *walk) settle(p position, n *tree.Node) *tree.Node {
	value := func(n *tree.Node, field string) string { return w.textOrDefault(p.t.Field(field), w.Get(n, field)) }

	// Desired chose a case and left its switch to the default, but someone has set the switch otherwise.
	for _, c := range p.t.Conditions {
		if !w.isSet(p.d, c.Field) && w.isSet(p.d, c.Path[0].Field) && len(c.Path) == 1 &&
			!slices.Contains(c.Values, value(n, c.Field)) && slices.Contains(c.Values, value(nil, c.Field)) {
			if o := w.Get(p.o, c.Field); o != nil && w.remove(position{t: p.t.Field(c.Field), parent: p.o, o: o}) == nil {
				n = w.Put(n, c.Field, nil)
			}
		}
	}
	if n == p.o {
		return n
	}
	// While a switch stays as it is, the server has accepted what stands beside it.
	for _, c := range p.t.Conditions {
		if after := value(n, c.Field); after != value(p.o, c.Field) && !slices.Contains(c.Values, after) {
			n = w.without(n, c.Path)
		}
	}
	for _, m := range p.t.Mirrors {
		mirror := w.Get(n, m.Field)
		if mirror != nil && !mirror.Wanted && w.isMirrored(p.t, p.o, mirror) && !w.isMirrored(p.t, n, mirror) {
			n = w.Put(n, m.Field, nil)
		}
	}
	return n
}

// without returns n without the values at path that desired does not ask for.
func (w *walk) without(n *tree.Node, path []shape.Step) *tree.Node {
	switch {
	case n == nil || len(path) == 0 && !n.Wanted:
		return nil
	case len(path) > 0 && path[0].Every && n.Kind == tree.List:
		items := w.NewList(len(w.Kids(n)))
		for _, item := range w.Kids(n) {
			if item = w.without(item, path[1:]); item != nil {
				items = append(items, item)
			}
		}
		if !slices.Equal(items, w.Kids(n)) {
			return w.Derive(n, items)
		}
	case len(path) > 0:
		if entry := w.Get(n, path[0].Field); entry != nil {
			return w.Put(n, entry.Key, w.without(entry, path[1:]))
		}
	}
	return n
}
