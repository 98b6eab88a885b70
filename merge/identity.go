package merge

import (
	"slices"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// identity is what tells the items of one list apart.
type identity struct {
	list *shape.Type
	keys []key
	weak bool // items with equal keys may still be different items
}

// key is a path within an item. A set's one key is the empty path.
type key struct {
	path []string
	t    *shape.Type
}

// identify returns the identity of a list's items, from its type or else from our items in desired and the record.
func (w *walk) identify(t *shape.Type, ds, ls, os []*tree.Node) identity {
	id := identity{list: t}
	switch {
	case t.Has(shape.Set):
		id.keys = append(w.keys.Take(1)[:0], newKey(t, nil))
	case t.Keys != nil:
		id.keys = w.keys.Take(len(t.Keys))
		for i, path := range t.Keys {
			id.keys[i] = newKey(t, path)
		}
	default:
		w.guessKeys(&id, ds, ls, os)
	}
	return id
}

func newKey(list *shape.Type, path []string) key {
	k := key{path, list.Item()}
	for _, field := range path {
		k.t = k.t.Field(field)
	}
	return k
}

func (w *walk) guessKeys(id *identity, ds, ls, os []*tree.Node) {
	id.weak = true
	if len(ds)+len(ls) == 0 {
		return
	}
	add := func(path []string) bool {
		k := newKey(id.list, path)
		lacks := func(item *tree.Node) bool {
			value := w.At(item, path...)
			return value == nil || value.IsContainer() || value.Soft
		}
		if slices.ContainsFunc(ds, lacks) || slices.ContainsFunc(ls, lacks) || k.t.Has(shape.Sensitive|shape.CreateOnly) {
			return false
		}
		if id.keys == nil {
			id.keys = w.keys.Take(len(likelyKeys) + len(keyQualifiers))[:0]
		}
		id.keys = append(id.keys, k)
		return true
	}
	for _, path := range likelyKeys {
		if !add(path) {
			continue
		}
		if len(id.keys) == 1 {
			for _, qualifier := range keyQualifiers {
				add(qualifier)
			}
		}
		if w.areDistinct(id, ds) && w.areDistinct(id, ls) && w.areDistinct(id, os) {
			id.weak = false
			return
		}
	}
}

func (w *walk) areDistinct(id *identity, items []*tree.Node) bool {
	if len(items) < 2 {
		return true
	}
	hashes := w.hashes.Take(len(items))
	for i, item := range items {
		hashes[i] = w.keyHash(id, item)
	}
	slices.Sort(hashes)
	return len(slices.Compact(hashes)) == len(items)
}

// keyValue returns an item's key, or nil if that is unset or has its default.
func (w *walk) keyValue(k key, item *tree.Node) *tree.Node {
	value := w.At(item, k.path...)
	if value == nil || k.path == nil {
		return value
	}
	if value.IsZero() && k.t.Has(shape.Plain) || k.t.Defaults != nil && w.isDefault(k.t, value) {
		return nil
	}
	return value
}

func (w *walk) keyHash(id *identity, item *tree.Node) uint64 {
	var h uint64
	for i, k := range id.keys {
		if value := w.keyValue(k, item); value != nil {
			h = mix(h+uint64(i), w.hash(k.t, value))
		}
	}
	return h
}

func (w *walk) sameKeys(id *identity, ours, theirs *tree.Node) bool {
	for _, k := range id.keys {
		if !w.equal(k.t, w.keyValue(k, ours), w.keyValue(k, theirs)) {
			return false
		}
	}
	return true
}

// isNameless reports whether an item of a custom resource lacks its only key, which the server may then fill in.
func (w *walk) isNameless(id *identity, item *tree.Node) bool {
	return len(id.keys) == 1 && !id.list.Has(shape.Builtin) && id.keys[0].t.Defaults == nil && w.keyValue(id.keys[0], item) == nil
}
