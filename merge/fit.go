package merge

import (
	"cmp"
	"slices"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// These bound the search, and keep it near linear.
const (
	factDepth  = 12 // levels of an item that are compared
	lookahead  = 8  // candidates looked at after the first that will do
	smallGroup = 32 // up to here every pair of items is considered
)

// facts is an item as a sorted set of hashes: of each value with its path, and of each map's path.
// Values have the lowest bit set.
type facts struct {
	hashes []uint64
	mask   uint64 // a bit for each hash, to rule most items out at once
}

// fit pairs the items of one group by their contents. Indexes here are positions within the group.
type fit struct {
	w            *walk
	id           identity
	p            pairing
	g            group
	ours, theirs []facts
}

func (w *walk) newFit(id *identity, p *pairing, g group) fit {
	all := w.facts.Take(len(g.ours) + len(g.theirs))
	f := fit{w, *id, *p, g, all[:len(g.ours)], all[len(g.ours):]}
	for a, i := range g.ours {
		f.ours[a] = w.factsOf(id.list, p.ours[i])
	}
	for b, j := range g.theirs {
		f.theirs[b] = w.factsOf(id.list, p.theirs[j])
	}
	return f
}

func (w *walk) factsOf(list *shape.Type, item *tree.Node) facts {
	w.scratch = w.appendFacts(w.scratch[:0], w.itemType(list, item), item, 0, 0)
	slices.Sort(w.scratch)
	distinct := slices.Compact(w.scratch)
	f := facts{hashes: append(w.hashes.Take(len(distinct))[:0], distinct...)}
	for _, h := range distinct {
		f.mask |= 1 << (h >> 58)
	}
	return f
}

func (w *walk) appendFacts(hashes []uint64, t *shape.Type, n *tree.Node, path uint64, depth int) []uint64 {
	switch {
	case n.Soft || w.isUnset(t, n) || t.Has(shape.Ignore|shape.CreateOnly) && depth > 0 || depth > factDepth:
		return hashes
	case w.isLeaf(t, n):
		return append(hashes, mix(path, w.hash(t, n))|1)
	case n.Kind == tree.Map && !t.Has(shape.Plain):
		hashes = append(hashes, mix(path, 0)&^1)
	}
	for _, kid := range w.Kids(n) {
		hashes = w.appendFacts(hashes, w.childType(t, n, kid), kid, mix(path, uint64(checksum(kid.Key))), depth+1)
	}
	return hashes
}

// shared counts the hashes of a that b has too, and the values among them.
func shared(a, b []uint64) (all, values int) {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] < b[0]:
			a = a[1:]
		case a[0] > b[0]:
			b = b[1:]
		default:
			all, values = all+1, values+int(a[0]&1)
			a, b = a[1:], b[1:]
		}
	}
	return all, values
}

// holds reports whether their item b has all that our item a has.
func (f *fit) holds(a, b int) bool {
	ours, theirs := &f.ours[a], &f.theirs[b]
	if ours.mask&^theirs.mask != 0 {
		return false
	}
	all, _ := shared(ours.hashes, theirs.hashes)
	// An empty item, such as a rule that allows everything, is held only by another.
	return all == len(ours.hashes) && (all > 1 || len(theirs.hashes) == all || f.id.keys != nil)
}

func (f *fit) isFree(a int) bool  { return f.p.forth[f.g.ours[a]] == none }
func (f *fit) isTaken(b int) bool { return f.p.back[f.g.theirs[b]] != none }

func (f *fit) hasSameKeys(a, b int) bool {
	return f.w.sameKeys(&f.id, f.p.ours[f.g.ours[a]], f.p.theirs[f.g.theirs[b]])
}

func (f *fit) join(a, b int) {
	if f.hasSameKeys(a, b) {
		f.p.join(f.g.ours[a], f.g.theirs[b])
	}
}

// pairTwins pairs the items that say the same and stand in the same place, where both sides have as many. Nothing
// could fit them better, so they leave the group.
func (f *fit) pairTwins() {
	if len(f.ours) != len(f.theirs) {
		return
	}
	left := 0
	for a := range f.ours {
		if slices.Equal(f.ours[a].hashes, f.theirs[a].hashes) {
			f.join(a, a)
		}
		if f.isFree(a) {
			f.ours[left], f.theirs[left], f.g.ours[left], f.g.theirs[left] = f.ours[a], f.theirs[a], f.g.ours[a], f.g.theirs[a]
			left++
		}
	}
	f.ours, f.theirs, f.g = f.ours[:left], f.theirs[:left], group{f.g.ours[:left], f.g.theirs[:left]}
}

// pairHeld pairs each of ours with an item that holds all of it, and as little else as can be found.
func (f *fit) pairHeld(steady bool) {
	if (steady || len(f.ours) == len(f.theirs)) && f.pairSubsequence() {
		return
	}
	// The items that say most choose first, since fewer hold them.
	order := f.w.ints.Take(len(f.ours))
	for a := range order {
		order[a] = int32(a)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return len(f.ours[b].hashes) - len(f.ours[a].hashes) })
	index := f.newIndex()
	for _, a := range order {
		candidates, possible := index.rarest(f.ours[a].hashes)
		if !possible {
			continue
		}
		best, left := -1, lookahead
		for b := range index.free(candidates) {
			if f.holds(int(a), b) && (best < 0 || len(f.theirs[b].hashes) < len(f.theirs[best].hashes)) {
				best = b
			}
			if best >= 0 {
				if left--; left == 0 || len(f.theirs[best].hashes) == len(f.ours[a].hashes) {
					break
				}
			}
		}
		if best >= 0 {
			f.join(int(a), best)
		} else if len(f.theirs) <= smallGroup {
			f.displace(int(a), new(uint32))
		}
	}
}

// pairSubsequence pairs all of ours, if theirs hold them in the same order.
func (f *fit) pairSubsequence() bool {
	partners := f.w.ints.Take(len(f.ours))[:0]
	for b := 0; b < len(f.theirs) && len(partners) < len(f.ours); b++ {
		if a := len(partners); f.holds(a, b) && f.hasSameKeys(a, b) {
			partners = append(partners, int32(b))
		}
	}
	if len(partners) < len(f.ours) {
		return false
	}
	for a, b := range partners {
		f.p.join(f.g.ours[a], f.g.theirs[b])
	}
	return true
}

// displace finds a an item that holds it, by moving that item's partner on to another.
func (f *fit) displace(a int, tried *uint32) bool {
	for b := range f.theirs {
		if *tried&(1<<b) != 0 || !f.holds(a, b) {
			continue
		}
		*tried |= 1 << b
		if !f.isTaken(b) || f.displace(slices.Index(f.g.ours, f.p.back[f.g.theirs[b]]), tried) {
			f.p.join(f.g.ours[a], f.g.theirs[b])
			return true
		}
	}
	return false
}

// pairAlike pairs the items that share most. If wary, they must share most of our values, or else stand in the same
// place with the same fields.
func (f *fit) pairAlike(wary bool) {
	type candidate struct{ a, b, score, distance int }
	var candidates []candidate
	consider := func(a, b int) {
		i, j := f.g.ours[a], f.g.theirs[b]
		all, values := shared(f.ours[a].hashes, f.theirs[b].hashes)
		_, total := shared(f.ours[a].hashes, f.ours[a].hashes)
		inPlace := i == j && (values > 0 || len(f.p.ours) == len(f.p.theirs)) && f.w.hasFieldsOf(f.p.theirs[j], f.p.ours[i])
		if !wary || 2*values > total || inPlace {
			candidates = append(candidates, candidate{a, b, all, int(max(i-j, j-i))})
		}
	}
	index := f.newIndex()
	for a := range f.ours {
		if !f.isFree(a) {
			continue
		}
		if b, ok := slices.BinarySearch(f.g.theirs, f.g.ours[a]); ok && !f.isTaken(b) {
			consider(a, b)
		}
		likely, left := span{0, index.items}, smallGroup
		if index.items > smallGroup {
			likely, _ = index.rarest(f.ours[a].hashes)
			left = lookahead
		}
		for b := range index.free(likely) {
			consider(a, b)
			if left--; left == 0 {
				break
			}
		}
	}
	slices.SortStableFunc(candidates, func(x, y candidate) int { return cmp.Or(y.score-x.score, x.distance-y.distance) })
	for _, c := range candidates {
		if f.isFree(c.a) && !f.isTaken(c.b) {
			f.join(c.a, c.b)
		}
	}
}

// pairInOrder pairs what is left.
func (f *fit) pairInOrder() {
	b := 0
	for a := range f.ours {
		for b < len(f.theirs) && f.isTaken(b) {
			b++
		}
		if b < len(f.theirs) && f.isFree(a) {
			f.join(a, b)
		}
	}
}
