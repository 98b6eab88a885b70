package merge

import (
	"hash/crc32"
	"slices"
	"unsafe"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// equal reports whether theirs is our value, in any spelling. Ours may come from a record.
func (w *walk) equal(t *shape.Type, ours, theirs *tree.Node) bool {
	switch {
	case ours == nil || theirs == nil:
		return ours == theirs
	case ours.Kind == tree.Wildcard:
		return true
	case ours.Kind == tree.Digest && theirs.Kind == tree.String:
		return ours.Num == checksum(theirs.Str)
	case ours.Kind == tree.String && theirs.Kind == tree.Digest:
		return theirs.Num == checksum(ours.Str)
	case ours.IsContainer():
		return ours.Kind == theirs.Kind && slices.EqualFunc(w.Kids(ours), w.Kids(theirs), func(a, b *tree.Node) bool {
			return a.Key == b.Key && w.equal(t.Field(a.Key), a, b)
		})
	case ours.Kind == theirs.Kind && ours.Num == theirs.Num && ours.Str == theirs.Str:
		return true
	case t.Kind == shape.Quantity:
		a, ok := quantity(t, ours)
		b, ok2 := quantity(t, theirs)
		return ok && ok2 && a.Cmp(b) == 0
	default:
		a, ok := ours.Integer()
		b, ok2 := theirs.Integer()
		return ok && ok2 && a == b
	}
}

// isZero reports whether a scalar is what a Go struct holds for an unset field.
func isZero(t *shape.Type, n *tree.Node) bool {
	return n.IsZero() || t.Kind == shape.Quantity && n.Str == "0"
}

// isUnset reports whether n is just another spelling of a missing value.
func (w *walk) isUnset(t *shape.Type, n *tree.Node) bool {
	return n.Kind == tree.Null || n.Kind == tree.List && len(w.Kids(n)) == 0 || t.Has(shape.Plain) && isZero(t, n)
}

// isDefault reports whether n is a value that the server fills in.
func (w *walk) isDefault(t *shape.Type, n *tree.Node) bool {
	for _, value := range t.Defaults {
		if text, ok := value.(string); ok && n.Kind == tree.String {
			if text == n.Str {
				return true
			}
			continue
		}
		def := w.Read("default", value)
		if w.equal(t, def, n) || def.Kind == tree.Map && len(w.Kids(def)) == 0 && n.Kind == tree.Map && w.holdsNothing(t, n) {
			return true
		}
	}
	return false
}

// isBlank reports whether the server would hold n, or treat the object alike, if nobody had set it.
// siblings is the map that decides a conditional default.
func (w *walk) isBlank(t *shape.Type, n, siblings *tree.Node) bool {
	if t.DefaultIf != nil && len(w.Kids(w.Get(siblings, t.DefaultIf.Field))) > 0 {
		return w.equal(t, w.Read("default", t.DefaultIf.Value), n)
	}
	return w.isUnset(t, n) || w.isDefault(t, n) || n.Kind == tree.Map && t.Has(shape.Plain) && w.holdsNothing(t, n)
}

// holdsNothing reports whether a map holds only what the server fills in.
func (w *walk) holdsNothing(t *shape.Type, n *tree.Node) bool {
	return !slices.ContainsFunc(w.Kids(n), func(kid *tree.Node) bool {
		return !w.isBlank(w.fieldType(t, kid), kid, n) && !w.isMirrored(t, n, kid)
	})
}

// textOrDefault returns a scalar as text, or its default if it is unset.
func (w *walk) textOrDefault(t *shape.Type, n *tree.Node) string {
	if (n == nil || n.IsZero() && t.Has(shape.Plain)) && t.Defaults != nil {
		n = w.Read("default", t.Defaults[0])
	}
	return n.Text()
}

// checksum is the CRC-32C of s.
func checksum(s string) int64 {
	// A copy of a large ConfigMap's text would cost more than the rest of its merge. The bytes are only read.
	return checksumOfBytes(unsafe.Slice(unsafe.StringData(s), len(s)))
}

func checksumOfBytes(b []byte) int64 {
	return int64(crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

// mix folds x into the hash h.
func mix(h, x uint64) uint64 {
	h = (h+1)*0x9e3779b97f4a7c15 + x
	h = (h ^ h>>32) * 0xd6e8feb86659fd93
	return h ^ h>>32
}

// hash is the same for values that are equal, and for a value and its record. It is not stored.
func (w *walk) hash(t *shape.Type, n *tree.Node) uint64 {
	if t.Has(shape.Sensitive) && w.isLeaf(t, n) || n.Kind == tree.Wildcard {
		return 0
	}
	if t.Kind == shape.Quantity {
		if q, ok := quantity(t, n); ok {
			return mix(uint64(tree.Float), uint64(q.MilliValue()))
		}
	}
	if i, ok := n.Integer(); ok {
		return mix(uint64(tree.Int), uint64(i))
	}
	switch n.Kind {
	case tree.String:
		return mix(uint64(tree.Digest), uint64(checksum(n.Str)))
	case tree.Map, tree.List:
		return w.hashKids(t, n)
	default:
		return mix(uint64(n.Kind), uint64(n.Num))
	}
}

func (w *walk) hashKids(t *shape.Type, n *tree.Node) uint64 {
	h, ordered := uint64(n.Kind), n.Kind == tree.List && (t.Order != shape.Unordered || w.isWholeList(t, n))
	for _, kid := range w.Kids(n) {
		kidType := w.childType(t, n, kid)
		switch {
		case ordered:
			h = mix(h, w.hash(kidType, kid))
		case kid.Kind != tree.Null && !kid.Omitted && isRecorded(kidType, kid):
			h += mix(uint64(checksum(kid.Key)), w.hash(kidType, kid))
		}
	}
	return h
}
