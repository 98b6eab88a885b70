package selector

import (
	"iter"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
)

// An Index holds selectors under keys of the caller's choice, and finds those that match a label set or overlap
// another selector. The zero value is empty and ready; it must not be copied after use.
//
// An Index is safe for concurrent use. Each pass over one of its iterators yields the keys that qualified at the
// moment when the pass began, once each and in no set order. No lock is held while the loop's body runs, so the body
// may call any method. Memory shrinks with the number of selectors.
//
// The cost of [Index.Matching] depends on the label set and the matches, not on the size of the index, however common
// each single label is. The exception is selectors that differ only in !=, notin, !key, > or <: those are tried in turn,
// though faster than by [labels.Selector.Matches].
type Index[K comparable] struct {
	mu      sync.RWMutex // guards the fields down to lastID
	entries table[K, *entry[K]]
	// An entry is in root if it requires a label and in negatives if not. A dead one is in neither.
	root      node[K]
	negatives negatives[K]
	lastID    uint64

	spare sync.Pool // of *[]K, all zero, for results that outgrow the stack
}

// NewIndex returns an empty index.
func NewIndex[K comparable]() *Index[K] { return &Index[K]{} }

// Set stores s under key, in place of any selector there. It keeps no reference to s.
func (x *Index[K]) Set(key K, s labels.Selector) {
	e := newEntry(key, s)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.unfile(x.entries.m[key])
	x.lastID++
	e.id = x.lastID
	x.entries.put(key, e)
	switch {
	case e.dead():
	case e.routed == 0:
		x.negatives.insert(e)
	default:
		x.root.insert(e, 0)
	}
}

func (x *Index[K]) unfile(e *entry[K]) {
	switch {
	case e == nil || e.dead():
	case e.routed == 0:
		x.negatives.remove(e)
	default:
		x.root.remove(e, 0)
	}
}

// Delete removes the selector under key, if there is one.
func (x *Index[K]) Delete(key K) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := x.entries.m[key]; e != nil {
		x.unfile(e)
		x.entries.remove(key)
	}
}

// Len returns the number of keys.
func (x *Index[K]) Len() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.entries.m)
}

// Matching yields the keys whose selectors match set. Ranging over it does not allocate, except to grow a shared buffer
// for long results.
func (x *Index[K]) Matching(set map[string]string) iter.Seq[K] {
	return func(yield func(K) bool) { x.matching(set, yield) } // Small enough to inline, so yield stays on the stack.
}

func (x *Index[K]) matching(set map[string]string, yield func(K) bool) {
	var found results[K]
	x.mu.RLock()
	x.root.match(set, 0, &found, &x.spare)
	x.negatives.match(set, &found, &x.spare)
	x.mu.RUnlock()
	found.drain(yield, &x.spare)
}

// Overlapping yields the keys whose selectors [Overlap] s.
func (x *Index[K]) Overlapping(s labels.Selector) iter.Seq[K] {
	terms, ok := termsOf(s)
	if ok {
		_, ok = witnessOf(terms)
	}
	return func(yield func(K) bool) {
		if !ok {
			return
		}
		x.mu.RLock()
		candidates := x.root.near(terms, nil)
		for i := range x.negatives.seats {
			candidates = append(candidates, x.negatives.seats[i].entry)
		}
		x.mu.RUnlock()
		seen := map[*entry[K]]bool{}
		for _, e := range candidates {
			if e.forked {
				if seen[e] {
					continue
				}
				seen[e] = true
			}
			if e.overlaps(terms) && !yield(e.key) {
				return
			}
		}
	}
}

// results gathers keys under the lock, to be yielded after it.
type results[K comparable] struct {
	n    int
	few  [8]K
	more *[]K
}

func (r *results[K]) add(key K, spare *sync.Pool) {
	if r.n < len(r.few) {
		r.few[r.n] = key
		r.n++
		return
	}
	more := r.overflow(spare)
	*more = append(*more, key)
}

func (r *results[K]) overflow(spare *sync.Pool) *[]K {
	if r.more == nil {
		if r.more, _ = spare.Get().(*[]K); r.more == nil {
			r.more = new([]K)
		}
	}
	return r.more
}

func (r *results[K]) drain(yield func(K) bool, spare *sync.Pool) {
	wanted := true
	for i := 0; wanted && i < r.n; i++ {
		wanted = yield(r.few[i])
	}
	if r.more == nil {
		return
	}
	more := *r.more
	for i := 0; wanted && i < len(more); i++ {
		wanted = yield(more[i])
	}
	clear(more)
	*r.more = more[:0]
	spare.Put(r.more)
}
