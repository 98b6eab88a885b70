package merge

import (
	"iter"
	"slices"
)

// factIndex finds those of their items in a fit that have a fact.
type factIndex struct {
	entries []uint64 // sorted; the hash 0 lists every item
	skip    []int32  // for an entry whose item is taken, a later entry to go on from
	items   int
	theirs  []int32
	back    []int32
}

// span is a range of entries.
type span struct{ from, to int }

// newIndex lists the items that are not taken.
func (f *fit) newIndex() factIndex {
	size := len(f.theirs)
	for _, item := range f.theirs {
		size += len(item.hashes)
	}
	x := factIndex{entries: f.w.hashes.Take(size)[:0], theirs: f.g.theirs, back: f.p.back}
	for b, item := range f.theirs {
		if f.isTaken(b) {
			continue
		}
		x.entries, x.items = append(x.entries, entry(0, 0, b)), x.items+1
		for _, h := range item.hashes {
			x.entries = append(x.entries, entry(h, 0, b))
		}
	}
	slices.Sort(x.entries)
	x.skip = f.w.ints.Take(len(x.entries))
	return x
}

// rarest returns the fewest entries that list all the items with some one of the hashes. It passes over a hash that
// no item has, and then reports false.
func (x *factIndex) rarest(hashes []uint64) (best span, allFound bool) {
	best, allFound = span{0, x.items}, true
	for _, h := range hashes {
		from, _ := slices.BinarySearch(x.entries, entry(h, 0, 0))
		if from == len(x.entries) || x.entries[from]&^indexMask != entry(h, 0, 0) {
			allFound = false
			continue
		}
		size, _ := slices.BinarySearch(x.entries[from:min(from+best.to-best.from, len(x.entries))], entry(h, theirsBit, 0))
		if size < best.to-best.from {
			best = span{from, from + size}
		}
	}
	return best, allFound
}

// free returns the items of s that are not taken, in order.
func (x *factIndex) free(s span) iter.Seq[int] {
	return func(yield func(int) bool) {
		for e := x.next(s.from, s.to); e < s.to && yield(int(x.entries[e]&indexMask)); {
			e = x.next(e+1, s.to)
		}
	}
}

// next returns the first entry from e on whose item is free. An item once taken stays so.
func (x *factIndex) next(e, end int) int {
	start := e
	for e < end && x.back[x.theirs[x.entries[e]&indexMask]] != none {
		e = max(e+1, int(x.skip[e]))
	}
	if start < e {
		x.skip[start] = int32(e)
	}
	return e
}
