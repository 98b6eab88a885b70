package merge

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// intent reduces the tree of a desired object to what it asks for. It checks each value against its type and notes
// that type, removes nulls, records and ignored paths, and marks the values that ask for nothing as Soft.
func (w *walk) intent(t *shape.Type, n *tree.Node) {
	n.Type = t
	if !fits(t, n) && !t.Has(shape.Guessed) && (n.Kind != tree.Null || t.Has(shape.Builtin)) {
		w.Fail(n, "got %s, want %s", n.Kind, t.Kind)
		return
	}
	switch {
	case t.Kind == shape.Opaque:
		w.literal(n)
	case n.Kind == tree.Map:
		w.intentOfMap(t, n)
	case n.Kind == tree.List:
		w.intentOfList(t, n)
	case t.Kind == shape.Bytes && strings.ContainsAny(n.Str, "\r\n"):
		n.Str = strings.NewReplacer("\r", "", "\n", "").Replace(n.Str) // as the server decodes it
	default:
		n.Soft = t.Has(shape.Plain) && isZero(t, n)
	}
}

func (w *walk) intentOfMap(t *shape.Type, n *tree.Node) {
	if t.Fold != nil {
		w.fold(n, t.Fold)
	}
	kids, soft := w.Kids(n), true
	kept := kids[:0]
	for _, kid := range kids {
		if kid.Kind == tree.Null || t.Has(shape.Annotations) && isRecord(kid.Str) {
			continue
		}
		if field := w.fieldType(t, kid); !field.Has(shape.Ignore) {
			w.intent(field, kid)
			kept, soft = append(kept, kid), soft && kid.Soft
		}
	}
	n.SetKids(kept)
	n.Soft = soft && t.Has(shape.Plain)
}

func (w *walk) intentOfList(t *shape.Type, n *tree.Node) {
	kids := w.Kids(n)
	if w.isWholeList(t, n) && !t.Has(shape.Declared) {
		w.literal(n)
		n.Soft = len(kids) == 0
		return
	}
	kept := kids[:0]
	for _, kid := range kids {
		if item := w.itemType(t, kid); !item.Has(shape.Ignore) {
			w.intent(item, kid)
			kid.Soft, kid.Index = false, int32(len(kept))
			kept = append(kept, kid)
		}
	}
	n.SetKids(kept)
	n.Soft = len(kept) == 0
}

// literal gives a type to all that n holds, and keeps it as it stands.
func (w *walk) literal(n *tree.Node) {
	for _, kid := range w.Kids(n) {
		kid.Type = shape.Unknown
		w.literal(kid)
	}
}

// fold moves the entries of a write-only field of text into the field where the server keeps them.
func (w *walk) fold(n *tree.Node, f *shape.Mirror) {
	text, stored := w.Get(n, f.Field), w.Get(n, f.Source)
	if text == nil {
		return
	}
	for _, field := range []*tree.Node{text, stored} {
		if field != nil && field.Kind != tree.Map {
			w.Fail(field, "got %s, want a map", field.Kind)
			return
		}
	}
	entries := w.NewList(len(w.Kids(text)) + len(w.Kids(stored)))
	for _, entry := range w.Kids(text) {
		if entry.Kind == tree.String {
			entry.Str = base64.StdEncoding.EncodeToString([]byte(entry.Str))
			entries = append(entries, entry)
		} else if entry.Kind != tree.Null {
			w.Fail(entry, "got %s, want a string", entry.Kind)
		}
	}
	for _, entry := range w.Kids(stored) {
		if w.Get(text, entry.Key) == nil {
			entries = append(entries, entry)
		}
	}
	tree.Sort(entries)
	folded := w.Derive(text, entries)
	folded.Key = f.Source
	n.SetKids(w.Kids(w.Put(w.Put(n, f.Field, nil), f.Source, folded)))
}

// isWholeList reports whether n is a list that is replaced as one value.
func (w *walk) isWholeList(t *shape.Type, n *tree.Node) bool {
	if n.Kind != tree.List || t.Has(shape.Sensitive) {
		return n.Kind == tree.List
	}
	return !t.Has(shape.Set) && slices.ContainsFunc(w.Kids(n), func(item *tree.Node) bool { return item.Kind != tree.Map })
}

// isLeaf reports whether n is compared and replaced as one value.
func (w *walk) isLeaf(t *shape.Type, n *tree.Node) bool {
	return !n.IsContainer() || t.Kind == shape.Opaque || w.isWholeList(t, n)
}

// fresh returns a part of desired as it is written where the object has nothing yet. A built-in kind needs no zero
// values; a custom resource keeps them, since its schema may require them.
func (w *walk) fresh(d *tree.Node) *tree.Node {
	d.Wanted = true
	if !d.IsContainer() {
		return d
	}
	kids := w.NewList(len(w.Kids(d)))
	for _, kid := range w.Kids(d) {
		if !kid.Soft || !kid.Type.Has(shape.Builtin) {
			kids = append(kids, w.fresh(kid))
		}
	}
	return w.Derive(d, kids)
}
