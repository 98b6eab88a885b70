package merge

import (
	"slices"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// The annotations in which other tools keep what they last applied, for [Options.AdoptAnnotations].
const (
	KubectlAnnotation        = "kubectl.kubernetes.io/last-applied-configuration"
	MetacontrollerAnnotation = "metacontroller.k8s.io/last-applied-configuration"
)

// adopt returns what an earlier tool applied to the object o, or nil.
func (w *walk) adopt(m *Merger, s *subject, t *shape.Type, o *tree.Node) *tree.Node {
	for _, annotation := range m.adoptAnnotations {
		text := w.At(o, "metadata", "annotations", annotation).Text()
		if isRecord(text) {
			if last := w.lastOf(s, text); last != nil {
				return last
			}
			continue
		}
		last := w.readJSON(text, func(n *tree.Node) { w.intent(t, n) })
		if last != nil && agree(w.Get(last, "kind").Text(), s.kind) && agree(w.At(last, "metadata", "name").Text(), s.name) &&
			agree(w.At(last, "metadata", "namespace").Text(), s.namespace) {
			return last
		}
	}
	if len(m.adoptManagers) == 0 {
		return nil
	}
	var f fieldSets
	for _, entry := range w.Kids(w.At(o, "metadata", "managedFields")) {
		switch set := w.Get(entry, "fieldsV1"); {
		case set == nil:
		case w.Get(entry, "subresource").Text() == "" && slices.Contains(m.adoptManagers, w.Get(entry, "manager").Text()):
			f.ours = append(f.ours, set)
			f.withDefaults = f.withDefaults || w.Get(entry, "operation").Text() != "Apply"
		default:
			f.others = append(f.others, set)
		}
	}
	return w.managed(t, o, f)
}

// lastOf returns what a record holds, or nil if it cannot be believed.
func (w *walk) lastOf(s *subject, text string) *tree.Node {
	r, _ := w.openRecord(s, text) // one of a newer version holds nothing that we can read
	w.decode(&r)
	return r.last
}

// fieldSets are the parts of managedFields that describe one value.
type fieldSets struct {
	ours, others []*tree.Node
	all          bool // the value lies within one that we own as a whole
	withDefaults bool // ours include what the server filled in
}

// managed returns the part of o that the adopted managers set, and nobody else did, or nil.
func (w *walk) managed(t *shape.Type, o *tree.Node, f fieldSets) *tree.Node {
	hasChildren := func(set *tree.Node) bool { return len(w.Kids(set)) > 0 }
	if t.Has(shape.Ignore|shape.Identity) || !f.all && f.ours == nil {
		return nil
	}
	if !f.all && !slices.ContainsFunc(f.ours, hasChildren) {
		granular := t.Kind == shape.Struct && t.Has(shape.Builtin) && !t.Has(shape.Whole)
		if f.others != nil {
			return nil
		}
		f.all, f.withDefaults = !granular, true
	}
	if w.isLeaf(t, o) {
		return o
	}
	kids := w.NewList(len(w.Kids(o)))
	var items map[uint64]fieldSets
	var id identity
	if o.Kind == tree.List && !f.all {
		id, items = w.managedItems(t, f)
	}
	for _, kid := range w.Kids(o) {
		kidType, sets := w.childType(t, o, kid), fieldSets{all: f.all, withDefaults: f.withDefaults}
		if o.Kind == tree.Map {
			if f.withDefaults && w.isFilledIn(t, o, kidType, kid) {
				continue
			}
			sets.ours, sets.others = w.entries(f.ours, "f:"+kid.Key), w.entries(f.others, "f:"+kid.Key)
		} else if !f.all {
			item := items[w.keyHash(&id, kid)]
			if t.Essential == "" && kid.Kind == tree.Map && (!w.ownsItem(item.ours) || w.ownsItem(item.others)) {
				continue
			}
			sets.ours, sets.others = item.ours, item.others
		}
		part := w.managed(kidType, kid, sets)
		if part == nil {
			continue
		}
		for _, k := range id.keys {
			if len(k.path) == 1 && part.Kind == tree.Map {
				part = w.Put(part, k.path[0], w.keyValue(k, kid))
			}
		}
		kids = append(kids, part)
	}
	return w.Derive(o, kids)
}

// isFilledIn reports whether the server could have made an entry of the map o by itself.
func (w *walk) isFilledIn(t *shape.Type, o *tree.Node, entryType *shape.Type, entry *tree.Node) bool {
	// Of two fields that mirror each other, the later counts as the source.
	source := w.sourceOf(t, entry.Key)
	return w.isBlank(entryType, entry, o) || w.isMirrored(t, o, entry) && (w.sourceOf(t, source) != entry.Key || entry.Key < source)
}

func (w *walk) entries(sets []*tree.Node, key string) []*tree.Node {
	var found []*tree.Node
	for _, set := range sets {
		if entry := w.Get(set, key); entry != nil {
			found = append(found, entry)
		}
	}
	return found
}

// ownsItem reports whether one of the sets holds a list item itself, and not just fields of it.
func (w *walk) ownsItem(sets []*tree.Node) bool {
	return slices.ContainsFunc(sets, func(set *tree.Node) bool { return len(w.Kids(set)) == 0 || w.Get(set, ".") != nil })
}

// managedItems returns the sets of a list's items by the hash of their keys, and those keys as managedFields has them.
func (w *walk) managedItems(t *shape.Type, f fieldSets) (identity, map[uint64]fieldSets) {
	type item struct {
		keys, set *tree.Node
		ours      bool
	}
	var items []item
	id := identity{list: t}
	addKey := func(path ...string) {
		if !slices.ContainsFunc(id.keys, func(k key) bool { return slices.Equal(k.path, path) }) {
			id.keys = append(id.keys, newKey(t, path))
		}
	}
	for i, list := range slices.Concat(f.ours, f.others) {
		for _, set := range w.Kids(list) {
			form, text, _ := strings.Cut(set.Key, ":") // k:{"name":"a"}, or v:"a" in a set
			keys := w.Get(w.readJSON(`{"":`+text+`}`, w.literal), "")
			if keys == nil {
				continue
			}
			if form == "v" {
				addKey()
			}
			for _, field := range w.Kids(keys) {
				addKey(field.Key)
			}
			items = append(items, item{keys, set, i < len(f.ours)})
		}
	}
	byHash := make(map[uint64]fieldSets, len(items))
	for _, item := range items {
		h := w.keyHash(&id, item.keys)
		sets := byHash[h]
		if item.ours {
			sets.ours = append(sets.ours, item.set)
		} else {
			sets.others = append(sets.others, item.set)
		}
		byHash[h] = sets
	}
	return id, byHash
}
