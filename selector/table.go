package selector

import "maps"

// A table is a map that gives memory back as it empties, which Go's do not. The zero value is empty.
type table[K comparable, V any] struct {
	m    map[K]V // read directly; written through put and remove
	peak int     // the most entries that m has held
}

func (t *table[K, V]) put(key K, value V) {
	if t.m == nil {
		t.m = map[K]V{}
	}
	t.m[key] = value
	t.peak = max(t.peak, len(t.m))
}

func (t *table[K, V]) remove(key K) {
	delete(t.m, key)
	if len(t.m) <= t.peak/4 {
		smaller := make(map[K]V, len(t.m))
		maps.Copy(smaller, t.m)
		t.m, t.peak = smaller, len(smaller)
	}
}

// swapRemove puts the last item in the place of item i, and gives memory back as the list empties.
func swapRemove[T any](list []T, i int) []T {
	last := len(list) - 1
	list[i] = list[last]
	clear(list[last:])
	if last <= cap(list)/4 {
		return append([]T(nil), list[:last]...)
	}
	return list[:last]
}
