package merge

import (
	"slices"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// none is the partner of an item that has none.
const none int32 = -1

// pairing matches our items with theirs, one to one.
type pairing struct {
	ours, theirs []*tree.Node
	forth, back  []int32 // the partner of each of ours, and of each of theirs
}

func (w *walk) newPairing(ours, theirs []*tree.Node) pairing {
	partners := w.ints.Take(len(ours) + len(theirs))
	for i := range partners {
		partners[i] = none
	}
	return pairing{ours, theirs, partners[:len(ours)], partners[len(ours):]}
}

func (p *pairing) join(i, j int32) { p.forth[i], p.back[j] = j, i }

// isOpen reports whether both sides have an item with no partner.
func (p *pairing) isOpen() bool {
	return slices.Contains(p.forth, none) && slices.Contains(p.back, none)
}

// unpaired returns the items of one side that have no partner.
func (w *walk) unpaired(partners []int32) []int32 {
	items := w.ints.Take(len(partners))[:0]
	for i, partner := range partners {
		if partner == none {
			items = append(items, int32(i))
		}
	}
	return items
}

// pairAll returns the partner in the list o of each item of the list l.
func (w *walk) pairAll(t *shape.Type, l, o *tree.Node) []int32 {
	p := w.newPairing(w.Kids(l), w.Kids(o))
	id := w.identify(t, nil, p.ours, p.theirs)
	w.pairFirmly(&id, &p, false, false)
	w.pairLoosely(&id, &p, true)
	return p.forth
}

// An entry is a hash with an item's side and index in its low bits, so that sorting brings equal hashes together:
// first ours, then theirs, each in order. An index is below [tree.MaxValues].
const (
	indexMask = 1<<22 - 1
	theirsBit = 1 << 22
	hashShift = 23
)

func entry(hash uint64, side uint64, index int) uint64 { return hash<<hashShift | side | uint64(index) }

// group is some of our items and some of theirs, by index.
type group struct{ ours, theirs []int32 }

// groups calls f for each set of items on both sides with one hash. It passes those with no partner yet, and how many
// of ours there are in all. An item for which hash reports false is in no group.
func (w *walk) groups(p *pairing, hash func(*tree.Node) (uint64, bool), f func(g group, ours int)) {
	entries := w.hashes.Take(len(p.ours) + len(p.theirs))[:0]
	for i, item := range p.ours {
		if h, ok := hash(item); ok {
			entries = append(entries, entry(h, 0, i))
		}
	}
	for j, item := range p.theirs {
		if p.back[j] == none {
			if h, ok := hash(item); ok {
				entries = append(entries, entry(h, theirsBit, j))
			}
		}
	}
	slices.Sort(entries)
	indexes := w.ints.Take(len(entries))
	for len(entries) > 0 {
		members, free, all := indexes[:0], 0, 0
		for h := entries[0] >> hashShift; len(entries) > 0 && entries[0]>>hashShift == h; entries = entries[1:] {
			i := int32(entries[0] & indexMask)
			if entries[0]&theirsBit != 0 {
				members = append(members, i)
			} else if all++; p.forth[i] == none {
				members, free = append(members, i), free+1
			}
		}
		if free > 0 && len(members) > free {
			f(group{members[:free], members[free:]}, all)
		}
	}
}

// pairFirmly pairs items that have the same keys, and among several such, or with no keys, those that fit best.
//
// In a steady list nothing is dropped, so any item that holds all of ours will do. Among strangers, a key that repeats
// proves nothing, and only an item that holds all of ours is taken.
func (w *walk) pairFirmly(id *identity, p *pairing, steady, strangers bool) {
	if !p.isOpen() {
		return
	}
	join := func(i, j int32) {
		if w.sameKeys(id, p.ours[i], p.theirs[j]) {
			p.join(i, j)
		}
	}
	if len(p.ours) == 1 && len(p.theirs) == 1 && !strangers {
		if !id.weak {
			join(0, 0)
			return
		}
		if id.keys == nil && w.hasFieldsOf(p.theirs[0], p.ours[0]) { // as pairAlike would, without reading them whole
			p.join(0, 0)
			return
		}
	}
	w.groups(p, func(item *tree.Node) (uint64, bool) { return w.keyHash(id, item), true }, func(g group, all int) {
		keysSuffice := !id.weak && (!strangers || all == 1 && !id.list.Has(shape.Repeats))
		if keysSuffice && len(g.ours) == 1 && len(g.theirs) == 1 {
			join(g.ours[0], g.theirs[0])
			return
		}
		if g = w.pairEqual(id.list, p, g); len(g.ours) == 0 {
			return
		}
		f := w.newFit(id, p, g)
		f.pairTwins()
		f.pairHeld(steady)
		if keysSuffice {
			f.pairAlike(false)
			f.pairInOrder()
		}
	})
}

// pairEqual does the work of [fit.pairTwins] for items that are spelled alike, which spares most lists the cost of a
// fit. It returns the rest.
func (w *walk) pairEqual(list *shape.Type, p *pairing, g group) group {
	if len(g.ours) != len(g.theirs) {
		return g
	}
	rest := group{g.ours[:0], g.theirs[:0]}
	for a, i := range g.ours {
		if j := g.theirs[a]; w.equal(list.Item(), p.ours[i], p.theirs[j]) {
			p.join(i, j)
		} else {
			rest.ours, rest.theirs = append(rest.ours, i), append(rest.theirs, j)
		}
	}
	return rest
}

// pairLoosely pairs items whose keys differ or prove nothing: by their unique field and, if alike is set, by likeness.
func (w *walk) pairLoosely(id *identity, p *pairing, alike bool) {
	if id.list.Unique != nil && p.isOpen() {
		k := newKey(id.list, id.list.Unique)
		w.groups(p, func(item *tree.Node) (uint64, bool) {
			if value := w.keyValue(k, item); value != nil {
				return w.hash(k.t, value), true
			}
			return 0, id.list.Has(shape.UniqueIfUnset)
		}, func(g group, _ int) {
			if i, j := g.ours[0], g.theirs[0]; w.equal(k.t, w.keyValue(k, p.ours[i]), w.keyValue(k, p.theirs[j])) {
				p.join(i, j)
			}
		})
	}
	if !p.isOpen() {
		return
	}
	if id.weak && alike {
		w.groups(p, func(item *tree.Node) (uint64, bool) { return w.keyHash(id, item), true }, func(g group, _ int) {
			f := w.newFit(id, p, g)
			f.pairAlike(true)
		})
	}
	g := group{ours: w.ints.Take(len(p.ours))[:0]}
	for i, item := range p.ours {
		if p.forth[i] == none && w.isNameless(id, item) && len(w.Kids(item)) > 0 {
			g.ours = append(g.ours, int32(i))
		}
	}
	if len(g.ours) == 0 {
		return
	}
	g.theirs = w.unpaired(p.back)
	f := w.newFit(&identity{list: id.list}, p, g)
	if f.pairHeld(false); alike {
		f.pairAlike(true)
	}
}

// hasFieldsOf reports whether the map theirs has every field that ours asks for, and ours asks for some.
func (w *walk) hasFieldsOf(theirs, ours *tree.Node) bool {
	some := false
	for _, field := range w.Kids(ours) {
		if !field.Soft {
			value := w.Get(theirs, field.Key)
			if value == nil || w.isUnset(shape.Unknown, value) {
				return false
			}
			some = true
		}
	}
	return some
}
