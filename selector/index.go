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
// each single label is. The exception is selectors that differ only in !=, notin, !key, > or <: those are tried in turn.
type Index[K comparable] struct {
	mu      sync.RWMutex // guards entries, root and lastID
	entries table[K, *entry[K]]
	root    node[K]
	lastID  uint64

	spare sync.Pool // of *[]K, all zero, for results that outgrow the stack
}

// NewIndex returns an empty index.
func NewIndex[K comparable]() *Index[K] { return &Index[K]{} }

// Set stores s under key, in place of any selector there. It keeps no reference to s.
func (x *Index[K]) Set(key K, s labels.Selector) {
	e := newEntry(key, s)
	x.mu.Lock()
	defer x.mu.Unlock()
	if old := x.entries.m[key]; old != nil {
		x.root.remove(old, 0)
	}
	x.lastID++
	e.id = x.lastID
	x.entries.put(key, e)
	x.root.insert(e, 0)
}

// Delete removes the selector under key, if there is one.
func (x *Index[K]) Delete(key K) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := x.entries.m[key]; e != nil {
		x.root.remove(e, 0)
		x.entries.remove(key)
	}
}

// Len returns the number of keys.
func (x *Index[K]) Len() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.entries.m)
}

// Matching yields the keys whose selectors match set. Ranging over it does not allocate.
func (x *Index[K]) Matching(set map[string]string) iter.Seq[K] {
	return func(yield func(K) bool) { x.matching(set, yield) } // Small enough to inline, so yield stays on the stack.
}

func (x *Index[K]) matching(set map[string]string, yield func(K) bool) {
	var found results[K]
	x.mu.RLock()
	x.root.match(set, 0, &found, &x.spare)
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
	if r.more == nil {
		if r.more, _ = spare.Get().(*[]K); r.more == nil {
			r.more = new([]K)
		}
	}
	*r.more = append(*r.more, key)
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
