package merge

import (
	"slices"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// unset merges an entry of the map at in that observed has and desired does not ask for. Nil removes it.
func (w *walk) unset(in *position, p position) *tree.Node {
	t, o := p.t, p.o
	o.Type = t
	switch {
	case t.Has(shape.Release), t.Has(shape.CreateOnly) && p.l == nil, o.Wanted && p.d == nil:
		return o
	case in.t.Has(shape.Annotations) && isRecord(o.Str):
		return o
	case w.isRival(in, o):
		return w.remove(p)
	case p.owned:
		if w.isBlank(t, o, in.d) || w.isMirrored(in.t, in.o, o) && w.isSet(in.d, w.sourceOf(in.t, o.Key)) {
			return o
		}
		if w.isLeaf(t, o) {
			return w.remove(p)
		}
		return w.trim(p)
	case p.l != nil:
		whole := t.Has(shape.Whole) || slices.ContainsFunc(in.t.OneOf, func(group []string) bool { return slices.Contains(group, o.Key) })
		return w.drop(p, o.Kind == tree.Map && !t.Has(shape.Plain) && p.d == nil && (whole || w.defines(t, p.l)))
	case t.Has(shape.OwnsBelow) && !w.isLeaf(t, o):
		return w.descend(p)
	default:
		return o
	}
}

// defines reports whether we set a part of a struct without which the rest is invalid.
func (w *walk) defines(t *shape.Type, l *tree.Node) bool {
	return slices.ContainsFunc(w.Kids(l), func(kid *tree.Node) bool {
		return t.Field(kid.Key).Has(shape.Required) || slices.ContainsFunc(t.OneOf, func(group []string) bool { return slices.Contains(group, kid.Key) })
	})
}

// drop merges a value that we set once and no longer do. Unless it goes whole, only our part of it goes.
func (w *walk) drop(p position, whole bool) *tree.Node {
	leaf := w.isLeaf(p.t, p.l) || p.l.Kind != p.o.Kind
	if !leaf && (!whole || w.isShared(p.o)) {
		return w.trim(p)
	}
	switch {
	case w.isAltered(p) || leaf && w.isShared(p.o):
		return p.o
	case p.d != nil && !p.t.Has(shape.Builtin):
		return w.fresh(p.d) // desired spells out an empty one, which the schema may require
	default:
		return nil
	}
}

// trim takes what should go out of a map or list, and removes it if no more than defaults would be left.
func (w *walk) trim(p position) *tree.Node {
	n := w.descend(p)
	empty := len(w.Kids(n)) == 0 || n.Kind == tree.Map && w.holdsNothing(p.t, n)
	switch {
	case !empty:
		return n
	case p.t.Kind == shape.Struct && p.t.Has(shape.Plain) && p.t.Has(shape.Builtin):
		return n // the server always has it
	case p.d != nil && !p.t.Has(shape.Builtin): // as in drop
		if n.Kind != p.d.Kind {
			return w.fresh(p.d)
		}
		return n
	case !p.owned && (n == p.o && len(w.Kids(p.l)) > 0 || w.isShared(p.o)):
		return n
	case n == p.o:
		return w.remove(p)
	default:
		return nil
	}
}

// remove returns nil, unless the server is known to put the value back.
func (w *walk) remove(p position) *tree.Node {
	if p.d = nil; w.isRewrite(p) {
		return p.o
	}
	return nil
}

// isAltered reports whether someone has changed a value within what we last applied at p.
func (w *walk) isAltered(p position) bool {
	t, o, l := p.t, p.o, p.l
	o.Type = t
	if w.isLeaf(t, l) || l.Kind != o.Kind {
		return !t.Has(shape.Sensitive) && !w.equal(t, l, o) && !w.wasRewrite(p)
	}
	var match []int32
	if l.Kind == tree.List {
		match = w.pairAll(t, l, o)
	}
	for i, lastKid := range w.Kids(l) {
		var kid *tree.Node
		if l.Kind == tree.Map {
			kid = w.Get(o, lastKid.Key)
		} else if match[i] != none {
			kid = w.Kids(o)[match[i]]
		}
		if kid == nil || lastKid.Soft || lastKid.Kind == tree.Null {
			continue
		}
		if kidType := w.childType(t, o, kid); !kidType.Has(shape.CreateOnly|shape.Ignore) && !w.isUnset(kidType, kid) &&
			w.isAltered(position{t: kidType, parent: o, o: kid, l: lastKid}) {
			return true
		}
	}
	return false
}
