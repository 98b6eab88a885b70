package merge

import (
	"slices"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// list is a list being merged, with its items paired.
type list struct {
	position
	id         identity
	os, ls, ds []*tree.Node

	wanted   pairing // desired to observed
	recorded pairing // last applied to observed
	edited   pairing // desired to last applied
}

// mergeList merges a list of maps, or a set.
func (w *walk) mergeList(p position) *tree.Node {
	s := list{position: p, os: w.Kids(p.o), ls: w.Kids(p.l), ds: w.Kids(p.d)}
	// A default for the whole list gives way to our first items.
	s.owned = s.owned || p.l == nil && !w.unrecorded && len(s.ds) > 0 && w.isDefault(p.t, p.o)
	s.id = w.identify(p.t, s.ds, s.ls, s.os)
	w.pairItems(&s)
	if s.isMisordered() {
		w.pairInPlace(&s)
	}

	slots := w.NewList(len(s.os))[:len(s.os)] // what becomes of each observed item
	added := w.NewList(len(s.ds))[:len(s.ds)] // the desired items that observed lacks
	changed := false
	for i, d := range s.ds {
		if j := s.wanted.forth[i]; j != none {
			slots[j] = w.mergeItem(&s, d, j)
			continue
		}
		added[i] = w.set(position{t: d.Type, parent: p.o, l: at(s.ls, s.edited.forth[i]), d: d})
		changed = changed || added[i] != nil
	}
	var taken map[string]bool
	for j, o := range s.os {
		if s.wanted.back[j] == none {
			slots[j] = w.unwantedItem(&s, j)
			if slots[j] != nil && p.t.Unique != nil {
				slots[j] = w.unlessTaken(&s, &taken, slots[j])
			}
		}
		changed = changed || slots[j] != o
	}
	if reordered := w.reorder(&s, slots); !reordered && !changed {
		return p.o
	}
	return w.Derive(p.o, w.insert(&s, slots, added))
}

func at(items []*tree.Node, i int32) *tree.Node {
	if i == none {
		return nil
	}
	return items[i]
}

// pairItems finds each desired item in observed: through the record if that has it, since the record knows which of
// several similar items is ours. Firm evidence comes before any judgement of likeness.
func (w *walk) pairItems(s *list) {
	s.recorded = w.newPairing(s.ls, s.os)
	w.pairFirmly(&s.id, &s.recorded, s.l == s.d, false)
	w.pairLoosely(&s.id, &s.recorded, true)
	s.edited = w.newPairing(s.ds, s.ls)
	if s.l == s.d {
		for i := range s.ds {
			s.edited.join(int32(i), int32(i))
		}
		s.wanted = s.recorded
		return
	}

	s.wanted = w.newPairing(s.ds, s.os)
	throughRecord := func() {
		for i, k := range s.edited.forth {
			if k != none && s.wanted.forth[i] == none {
				if j := s.recorded.forth[k]; j != none && s.wanted.back[j] == none {
					s.wanted.join(int32(i), j)
				}
			}
		}
	}
	// With a record, an item that it lacks is someone else's unless it is plainly the one that we want.
	strangers := !w.unrecorded && !s.owned && !s.t.Has(shape.Exclusive)
	w.pairFirmly(&s.id, &s.edited, false, false)
	throughRecord()
	w.pairFirmly(&s.id, &s.wanted, false, strangers)
	w.pairLoosely(&s.id, &s.edited, true)
	throughRecord()
	w.pairLoosely(&s.id, &s.wanted, !strangers)
}

// pairInPlace pairs an unedited list anew, if observed holds all of it in order. Items are first paired key by key,
// which may take someone else's twin of an item that stands in its right place.
func (w *walk) pairInPlace(s *list) {
	if s.l != s.d && (len(s.ls) != len(s.ds) || w.hash(s.t, s.l) != w.hash(s.t, s.d)) {
		return
	}
	p := w.newPairing(s.ds, s.os)
	f := w.newFit(&s.id, &p, group{w.unpaired(p.forth), w.unpaired(p.back)})
	if f.pairSubsequence() {
		s.wanted, s.recorded = p, p
	}
}

// mergeItem merges the desired item d into observed item j.
func (w *walk) mergeItem(s *list, d *tree.Node, j int32) *tree.Node {
	o := s.os[j]
	n := w.set(position{t: d.Type, parent: s.o, o: o, l: at(s.ls, s.recorded.back[j]), d: d, owned: s.owned || d.Type.Has(shape.Own)})
	if s.t.Unique == nil || d.Type.Has(shape.CreateOnly) {
		return n
	}
	// An item found by its unique field may have another protocol, say, where desired means the default.
	for _, k := range s.id.keys {
		if len(k.path) == 1 && k.t.Defaults != nil && w.keyValue(k, d) == nil {
			if value := w.keyValue(k, o); value != nil && w.remove(position{t: k.t, parent: o, o: value}) == nil {
				n = w.Put(n, value.Key, nil)
			}
		}
	}
	return n
}

// unwantedItem returns what becomes of observed item j, which desired lacks.
func (w *walk) unwantedItem(s *list, j int) *tree.Node {
	o := s.os[j]
	p := position{t: w.itemType(s.t, o), parent: s.o, o: o, l: at(s.ls, s.recorded.back[j])}
	o.Type = p.t
	switch {
	case p.t.Has(shape.Ignore | shape.Release):
		return o
	case s.owned || p.t.Has(shape.Own) || s.t.Has(shape.Exclusive) && len(s.ds) > 0:
		return w.remove(p)
	case p.l == nil:
		return o
	case s.t.Essential != "" && w.Get(p.l, s.t.Essential) == nil && w.Get(o, s.t.Essential) != nil:
		// We only added to someone else's item.
		for _, k := range s.id.keys {
			if value := w.At(o, k.path...); value != nil {
				value.Wanted = true
			}
		}
		return w.descend(p)
	default:
		return w.drop(p, true)
	}
}

// unlessTaken removes an item whose unique field desired gives to another, since the server would refuse both.
func (w *walk) unlessTaken(s *list, taken *map[string]bool, item *tree.Node) *tree.Node {
	value := w.At(item, s.t.Unique...).Text()
	if value == "" {
		return item
	}
	holds := func(d *tree.Node) bool { return w.At(d, s.t.Unique...).Text() == value }
	if len(s.ds) > 16 && *taken == nil {
		*taken = make(map[string]bool, len(s.ds))
		for _, d := range s.ds {
			(*taken)[w.At(d, s.t.Unique...).Text()] = true
		}
	}
	if (*taken)[value] || *taken == nil && slices.ContainsFunc(s.ds, holds) {
		return w.remove(position{t: item.Type, parent: s.o, o: s.os[item.Index]})
	}
	return item
}

// reorder puts our items in desired's order where that has meaning, within the slots that they hold.
func (w *walk) reorder(s *list, slots []*tree.Node) bool {
	if !s.isMisordered() || w.isRewrite(s.position) {
		return false
	}
	items, places := w.NewList(len(s.ds)), w.ints.Take(len(s.ds))[:0]
	for _, j := range s.wanted.forth {
		if j != none {
			items, places = append(items, slots[j]), append(places, j)
		}
	}
	slices.Sort(places)
	for i, j := range s.wanted.forth {
		if j != none {
			slots[places[0]] = items[0]
			s.wanted.join(int32(i), places[0])
			items, places = items[1:], places[1:]
		}
	}
	return true
}

// isMisordered reports whether our items stand in another order than desired's, and that has meaning.
func (s *list) isMisordered() bool {
	if s.t.Order == shape.Unordered || isIncreasing(s.wanted.forth) {
		return false
	}
	return s.t.Order == shape.Ordered || !s.t.Has(shape.Associative) || !isIncreasing(s.edited.forth)
}

func isIncreasing(match []int32) bool {
	previous := none
	for _, j := range match {
		if j != none {
			if j < previous {
				return false
			}
			previous = j
		}
	}
	return true
}

// insert returns the items of slots, with each added item after the one that it follows in desired. Those that follow
// none go where our items start, or else at the end.
func (w *walk) insert(s *list, slots, added []*tree.Node) []*tree.Node {
	items := w.NewList(len(slots) + len(added))
	addRun := func(i int) {
		for ; i < len(added) && s.wanted.forth[i] == none; i++ {
			if added[i] != nil {
				items = append(items, added[i])
			}
		}
	}
	started := false
	for j, item := range slots {
		i := s.wanted.back[j]
		if !started && (i != none || s.recorded.back[j] != none) {
			addRun(0)
			started = true
		}
		if item != nil {
			items = append(items, item)
		}
		if i != none {
			addRun(int(i) + 1)
		}
	}
	if !started {
		addRun(0)
	}
	return items
}
