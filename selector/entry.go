package selector

import (
	"cmp"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/labels"
)

// maxCopies bounds the leaves that one selector fills when it has several in-lists. Its shortest list is exempt.
const maxCopies = 16

// An entry is a selector as an [Index] holds it. Its key and terms never change, so they are read without a lock.
type entry[K comparable] struct {
	key  K
	id   uint64 // rises with each Set
	seat int    // its place in negatives, if routed is 0
	// terms[:routed] are the entry's path through the tree. The path proves terms[:proven]; the others it only shows
	// to be present.
	terms          []term
	proven, routed int
	forked         bool // the path has an in-list, so the entry can be in several nodes

	satisfiable atomic.Int32 // 1 yes, -1 no, 0 not yet asked: validating labels would triple the cost of Set
}

func newEntry[K comparable](key K, s labels.Selector) *entry[K] {
	terms, ok := termsOf(s)
	if !ok {
		terms = []term{{closed: true, required: true}}
	}
	// Stable, so that selectors on the same keys take them in the same order and share a path.
	slices.SortStableFunc(terms, func(a, b term) int { return cmp.Compare(a.breadth(), b.breadth()) })

	e := &entry[K]{key: key, terms: terms}
	for copies := 1; e.proven < len(terms) && terms[e.proven].closed && terms[e.proven].required; e.proven++ {
		n := len(terms[e.proven].values)
		if copies > 1 && copies*n > maxCopies {
			break
		}
		copies *= n
		e.forked = copies > 1
	}
	for e.routed < len(terms) && terms[e.routed].required {
		e.routed++
	}
	return e
}

// breadth orders terms from those that narrow a search most to those that cannot narrow it.
func (t *term) breadth() int {
	const unlimited = 1 << 30
	switch {
	case !t.required:
		return unlimited + 1
	case !t.closed:
		return unlimited
	}
	return len(t.values)
}

// dead reports whether e requires a value out of an empty list. Such a term sorts first.
func (e *entry[K]) dead() bool { return len(e.terms) > 0 && e.terms[0].breadth() == 0 }

// matches reports whether set satisfies the terms of e, given that it satisfies the first few.
func (e *entry[K]) matches(set map[string]string, few int) bool {
	for i := few; i < len(e.terms); i++ {
		t := &e.terms[i]
		if value, present := set[t.key]; !t.allows(value, present) {
			return false
		}
	}
	return true
}

// overlaps reports whether e overlaps the satisfiable selector with these sorted terms.
func (e *entry[K]) overlaps(terms []term) bool {
	for i := range e.terms {
		mine := &e.terms[i]
		theirs := find(terms, mine.key)
		if mine.breadth() == 1 { // The usual key=value. Its validity is checked below, once.
			if !theirs.allows(mine.values[0], true) {
				return false
			}
			continue
		}
		t := both(*mine, theirs)
		if _, _, ok := t.example(nil); !ok {
			return false
		}
	}
	if e.satisfiable.Load() == 0 {
		verdict := int32(-1)
		if _, ok := witnessOf(e.terms); ok {
			verdict = 1
		}
		e.satisfiable.Store(verdict)
	}
	return e.satisfiable.Load() > 0
}
