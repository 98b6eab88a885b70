package dedup

import (
	"hash/maphash"
	"math"
	"math/bits"
	"unsafe"

	"k8s.io/apimachinery/pkg/api/resource"
)

// digest is the hash of a value's whole content, and roughly the bytes that the content takes.
type digest struct {
	hash uint64
	size int
}

func (s *digest) add(part digest) {
	high, low := bits.Mul64(s.hash^part.hash^0x2545f4914f6cdd1d, 0x9e3779b97f4a7c15)
	s.hash = high ^ low
	s.size += part.size
}

// place identifies a value in the object in hand.
type place struct {
	node   *node
	data   unsafe.Pointer
	length int
}

// worthKeeping is the size from which a digest is cheaper to look up than to compute.
const worthKeeping = 4096

func bytesAt(p unsafe.Pointer, size uintptr) string { return unsafe.String((*byte)(p), size) }

func (d *Deduper) digestString(s string) digest {
	if s == "" {
		return digest{}
	}
	return digest{maphash.String(d.seed, s), len(s)}
}

func (d *Deduper) digest(l *layout, p unsafe.Pointer, depth int) digest {
	sum := digest{size: int(l.size)}
	for i := range l.fields {
		f := &l.fields[i]
		slot := unsafe.Add(p, f.offset)
		var part digest
		switch f.kind {
		case kindBytes:
			part.hash = maphash.String(d.seed, bytesAt(slot, f.size))
		case kindString, kindUnique:
			part = d.digestString(*(*string)(slot))
		case kindQuantity:
			// The first call stores its result. After it, readers who share the quantity do not write.
			_ = (*resource.Quantity)(slot).String()
		case kindAny:
			if n, word := d.unbox(slot); n != nil {
				part = d.digestNode(n, word, depth)
			} else {
				part.hash, _ = scalarBits(*(*any)(slot))
			}
		default:
			if *(*unsafe.Pointer)(slot) != nil {
				part = d.digestNode(f.node, slot, depth)
			}
		}
		sum.add(part)
	}
	return sum
}

func (d *Deduper) digestNode(n *node, slot unsafe.Pointer, depth int) digest {
	data := *(*unsafe.Pointer)(slot)
	if data == nil || depth == maxDepth {
		return digest{}
	}
	at := place{n, data, n.length(slot)}
	sum, ok := d.digests[at]
	if ok {
		return sum
	}
	sum.hash = uint64(at.length) + 1
	switch {
	case n.kind == kindMap:
		sum.size = 48 + max(8-at.length, 0)*(16+int(n.elem.size)) // The header, and the unused part of the first group.
		e := n.borrow()
		for e.iter.Reset(n.mapAt(data)); e.next(); {
			pair := d.digestString(*e.keyAt)
			pair.add(d.digest(n.elem, e.valueAt, depth+1))
			sum.hash += pair.hash // In any order.
			sum.size += pair.size
		}
		n.giveBack(e)
	case n.elem.plain():
		sum.add(d.digestString(bytesAt(data, uintptr(at.length)*n.elem.size)))
	default:
		for i := range at.length {
			sum.add(d.digest(n.elem, n.index(data, i), depth+1))
		}
	}
	if sum.size >= worthKeeping {
		if d.digests == nil {
			d.digests = map[place]digest{}
		}
		d.digests[at] = sum
	}
	return sum
}

// plain reports whether the type is just bytes, with no padding.
func (l *layout) plain() bool {
	return len(l.fields) == 1 && l.fields[0].kind == kindBytes && l.fields[0].size == l.size
}

// scalarBits returns the bits of a JSON number, boolean or null.
func scalarBits(v any) (_ uint64, ok bool) {
	switch v := v.(type) {
	case int64:
		return uint64(v), true
	case float64:
		return math.Float64bits(v), true
	case bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, v == nil
}

// equal reports whether no reader could tell the values at a and b apart: nil is not empty, and 0.0 is not -0.0.
func (d *Deduper) equal(l *layout, a, b unsafe.Pointer, depth int) bool {
	for i := range l.fields {
		f := &l.fields[i]
		x, y := unsafe.Add(a, f.offset), unsafe.Add(b, f.offset)
		same := true
		switch f.kind {
		case kindBytes:
			same = bytesAt(x, f.size) == bytesAt(y, f.size)
		case kindString, kindUnique:
			same = *(*string)(x) == *(*string)(y)
		case kindQuantity:
		case kindAny:
			same = d.equalAny(x, y, depth)
		default:
			same = d.equalNodes(f.node, x, y, depth)
		}
		if !same {
			return false
		}
	}
	return true
}

func (d *Deduper) equalAny(a, b unsafe.Pointer, depth int) bool {
	if *(*unsafe.Pointer)(a) != *(*unsafe.Pointer)(b) { // The dynamic types.
		return false
	}
	if n, word := d.unbox(a); n != nil {
		return d.equalNodes(n, word, dataWord(b), depth)
	}
	x, ok := scalarBits(*(*any)(a))
	y, _ := scalarBits(*(*any)(b))
	return ok && x == y
}

func (d *Deduper) equalNodes(n *node, a, b unsafe.Pointer, depth int) bool {
	x, y := *(*unsafe.Pointer)(a), *(*unsafe.Pointer)(b)
	if x == nil || y == nil {
		return x == y
	}
	length := n.length(a)
	return depth < maxDepth && length == n.length(b) && d.equalContents(n, x, y, length, depth+1)
}

// equalContents compares two maps, or two arrays, of the same length.
func (d *Deduper) equalContents(n *node, a, b unsafe.Pointer, length, depth int) bool {
	switch {
	case a == b:
	case n.kind == kindMap:
		e, other, in := n.borrow(), n.borrow(), n.mapAt(b)
		defer n.giveBack(e)
		defer n.giveBack(other)
		for e.iter.Reset(n.mapAt(a)); e.next(); {
			value := in.MapIndex(e.key)
			if !value.IsValid() {
				return false
			}
			other.value.Set(value)
			if !d.equal(n.elem, e.valueAt, other.valueAt, depth) {
				return false
			}
		}
	case n.elem.plain():
		size := uintptr(length) * n.elem.size
		return bytesAt(a, size) == bytesAt(b, size)
	default:
		for i := range length {
			if !d.equal(n.elem, n.index(a, i), n.index(b, i), depth) {
				return false
			}
		}
	}
	return true
}
