package merge

import (
	"slices"
	"sync"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// walk is the state of one merge.
//
// Throughout, o is a part of the observed object, l the same part of what we last applied, and d that of desired.
// Each step returns what the object should hold there: o itself if nothing changes, so that a merge with no work to do
// builds nothing. When the record is current, l is d itself.
type walk struct {
	tree.Arena
	ints   tree.Slab[int32]
	hashes tree.Slab[uint64]
	keys   tree.Slab[key]
	facts  tree.Slab[facts]

	scratch []uint64
	digits  [32]byte
	name    []byte
	buf     []byte // the body of desired's record

	walkState
}

// walkState is the part of a walk that no later one inherits.
type walkState struct {
	unrecorded bool // nothing tells our list items from other people's
	rewrites   rewrites
	others     others
}

var walks = sync.Pool{New: func() any { return new(walk) }}

func newWalk() *walk { return walks.Get().(*walk) }

// end gives up all nodes.
func (w *walk) end() {
	w.Reset()
	w.ints.Reset()
	w.hashes.Reset()
	w.keys.Reset()
	w.facts.Reset()
	w.walkState = walkState{}
	walks.Put(w)
}

// position is one value in all three trees, any of which may lack it.
type position struct {
	t       *shape.Type
	parent  *tree.Node // observed
	o, l, d *tree.Node
	owned   bool // nothing may stay but what desired holds, and defaults
}

// set merges a value that desired asks for.
func (w *walk) set(p position) *tree.Node {
	t, o, d := p.t, p.o, p.d
	if o != nil {
		o.Type, o.Wanted = t, true
		if t.Has(shape.CreateOnly) {
			return o
		}
		if o.Kind == d.Kind && !w.isLeaf(t, d) {
			return w.descend(p)
		}
		if w.equal(t, d, o) {
			return o
		}
		if t.Has(shape.Builtin) && !fits(t, o) {
			w.Fail(o, "got %s, want %s", o.Kind, t.Kind)
		}
	}
	if w.isRewrite(p) {
		return o
	}
	return w.fresh(d)
}

// descend merges the children of a map or list that observed has.
func (w *walk) descend(p position) *tree.Node {
	p.o.Type = p.t
	if !p.l.Is(p.o.Kind) {
		p.l = nil
	}
	if !p.d.Is(p.o.Kind) {
		p.d = nil
	}
	if p.o.Kind == tree.List {
		return w.mergeList(p)
	}
	return w.settle(p, w.mergeMap(p))
}

// mergeMap joins the sorted entries of the three maps.
func (w *walk) mergeMap(p position) *tree.Node {
	ls, ds := w.Kids(p.l), w.Kids(p.d)
	// Entries that only observed has are left alone, unless one of these says otherwise.
	visitAll := p.owned || p.t.Has(shape.OwnsBelow) || p.t.OneOf != nil || p.t.Grants != nil || p.l != p.d
	if !visitAll && p.o.IsSparse() && len(ds) <= tree.SmallMap {
		return w.mergeWanted(&p, ds)
	}
	all := w.Kids(p.o)
	var merged []*tree.Node // nil until the first change
	for os := all; len(os) > 0 || len(ds) > 0; {
		done := len(all) - len(os)
		var o, d *tree.Node
		switch {
		case len(os) > 0 && len(ds) > 0 && os[0].Key == ds[0].Key:
			o, os, d, ds = os[0], os[1:], ds[0], ds[1:]
		case len(ds) == 0 || len(os) > 0 && tree.Before(os[0].Key, ds[0].Key):
			o, os = os[0], os[1:]
		default:
			d, ds = ds[0], ds[1:]
		}
		n := o
		if d != nil || visitAll {
			l := d
			if p.l != p.d {
				l, ls = advance(ls, first(o, d).Key)
			}
			n = w.mergeEntry(&p, o, l, d)
		}
		if n != o && merged == nil {
			merged = append(w.NewList(len(all)+len(ds)+1), all[:done]...)
		}
		if n != nil && merged != nil {
			merged = append(merged, n)
		}
	}
	if merged == nil {
		return p.o
	}
	return w.Derive(p.o, merged)
}

// mergeWanted merges desired's entries into a map without reading its others, which are mostly defaults.
func (w *walk) mergeWanted(p *position, ds []*tree.Node) *tree.Node {
	merged := p.o
	for _, d := range ds {
		o := w.Entry(p.o, d.Key)
		if n := w.mergeEntry(p, o, d, d); n != o {
			merged = w.Put(merged, d.Key, n)
		}
	}
	return merged
}

// advance returns the entry with this key, or nil, and the entries after it.
func advance(entries []*tree.Node, key string) (*tree.Node, []*tree.Node) {
	for ; len(entries) > 0; entries = entries[1:] {
		if entries[0].Key == key {
			return entries[0], entries[1:]
		}
		if tree.Before(key, entries[0].Key) {
			break
		}
	}
	return nil, entries
}

func first(a, b *tree.Node) *tree.Node {
	if a != nil {
		return a
	}
	return b
}

// mergeEntry merges one entry of the map at in. At least one of o and d is there.
func (w *walk) mergeEntry(in *position, o, l, d *tree.Node) *tree.Node {
	p := position{parent: in.o, o: o, l: l, d: d}
	if l != nil && (l.Kind == tree.Null || l.Soft) {
		p.l = nil
	}
	if o.Is(tree.Null) {
		if p.o = nil; d == nil {
			return o
		}
	}
	if d != nil {
		p.t = d.Type
	} else {
		p.t = w.fieldType(in.t, o)
	}
	granted, ceded := w.grant(in, first(o, d).Key)
	if ceded || p.t.Has(shape.Ignore|shape.Identity) {
		return o
	}
	p.owned = in.owned || granted || p.t.Has(shape.Own)

	switch {
	case d != nil && !d.Soft:
		return first(w.set(p), o)
	case p.o == nil:
		return o
	case d != nil && !d.IsContainer() && !p.t.Has(shape.Builtin):
		// The server stores a custom resource's zero values, so they differ from any other value that it holds.
		return w.set(p)
	default:
		return w.unset(in, p)
	}
}

// grant reports whether a grant makes a field of the map at p wholly ours, or someone else's.
func (w *walk) grant(p *position, field string) (granted, ceded bool) {
	for _, g := range p.t.Grants {
		d := w.Get(p.d, g.When)
		if d != nil && g.Cedes == field {
			return false, true
		}
		// Every typed binding has a roleRef, which defines nothing while it is empty. An empty spec denies all.
		defines := d != nil && (!d.Soft || !d.Type.Has(shape.Required) || d.Kind == tree.List)
		granted = granted || (defines || p.l != p.d && w.Get(p.l, g.When) != nil) && slices.Contains(g.Owns, field)
	}
	return granted, false
}
