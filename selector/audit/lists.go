package audit

import (
	"iter"
)

// keep returns a new slice of the items that ok accepts.
func keep[T any](items []T, ok func(T) bool) (kept []T) {
	for _, item := range items {
		if ok(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// distinct returns a new slice of the first occurrence of each item.
func distinct[T comparable](items []T) []T {
	seen := map[T]bool{}
	return keep(items, func(item T) bool {
		first := !seen[item]
		seen[item] = true
		return first
	})
}

// batches collects values by key, and remembers the order of the keys so that findings have one too.
type batches[K comparable, V any] struct {
	keys   []K
	values map[K][]V
}

func (b *batches[K, V]) add(key K, value V) {
	if b.values == nil {
		b.values = map[K][]V{}
	}
	values := b.values[key]
	if values == nil {
		b.keys = append(b.keys, key)
	}
	b.values[key] = append(values, value)
}

func (b *batches[K, V]) all() iter.Seq2[K, []V] {
	return func(yield func(K, []V) bool) {
		for _, key := range b.keys {
			if !yield(key, b.values[key]) {
				return
			}
		}
	}
}
