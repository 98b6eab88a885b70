// Package dedup makes equal parts of API objects use the same memory.
//
// It walks objects by field offset, because a walk through package reflect would cost as much as decoding them. Memory
// is only ever read as the type that it was allocated with: each type has a table of its own, and a value's length is
// part of its key.
package dedup

import (
	"hash/maphash"
	"reflect"
	"strings"
	"sync"
	"unsafe"
)

// maxDepth is the number of nested pointers, slices and maps that are followed. What lies deeper stays as it is.
const maxDepth = 100

// A Deduper remembers the values that its objects use, for as long as they use them. It is safe for concurrent use.
type Deduper struct {
	share bool
	seed  maphash.Seed

	// mu guards all that follows, and the tables and spare entries in nodes.
	mu      sync.Mutex
	layouts map[reflect.Type]*layout
	nodes   map[reflect.Type]*node
	// The contents of empty interfaces.
	object, boxedList, boxedString *node

	strings table
	// done holds the objects that Pack has been given.
	done table
	// digests holds the large values of the object in hand, so that each level of nesting does not hash them again.
	digests map[place]digest
	memory
}

// New returns a Deduper that shares strings, and if share is set also pointers, slices and maps.
func New(share bool) *Deduper {
	d := &Deduper{
		share:   share,
		seed:    maphash.MakeSeed(),
		layouts: map[reflect.Type]*layout{},
		nodes:   map[reflect.Type]*node{},
	}
	d.tables = []*table{&d.strings, &d.done}
	d.describeJSON()
	return d
}

// Pack changes the struct that obj points to, in place, into an equal one that takes less memory. It ignores other
// values, and does not write to an object that it has packed before. Memory that may be shared is never written to.
func (d *Deduper) Pack(obj any) {
	v := reflect.ValueOf(obj)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct || v.Type().Elem().Size() == 0 {
		return
	}
	p := v.UnsafePointer()
	address := key(uintptr(p))

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.done.get(address) == p {
		return
	}
	d.begin()
	defer d.end()
	d.pack(d.layoutOf(v.Type().Elem()), p, 0)
	d.done.put(address, p)
	d.digests = nil
}

// pack packs the fields of the value at p, which nothing else refers to.
func (d *Deduper) pack(l *layout, p unsafe.Pointer, depth int) {
	for i := range l.packed {
		f := &l.packed[i]
		slot := unsafe.Add(p, f.offset)
		switch {
		case *(*unsafe.Pointer)(slot) == nil: // The first word of every kind that is packed.
		case f.kind == kindString:
			d.packString((*string)(slot))
		case f.kind == kindAny:
			if n, word := d.unbox(slot); n != nil {
				d.packNode(n, word, depth)
			}
		default:
			d.packNode(f.node, slot, depth)
		}
	}
}

func (d *Deduper) packString(s *string) {
	size := len(*s)
	if size == 0 {
		*s = ""
		return
	}
	k := keyOf(maphash.String(d.seed, *s), size)
	if p := d.recall(&d.strings, k, size); p != nil && unsafe.String((*byte)(p), size) == *s {
		*s = unsafe.String((*byte)(p), size)
		return
	}
	*s = strings.Clone(*s) // It may be a small part of something large.
	d.remember(&d.strings, k, size, unsafe.Pointer(unsafe.StringData(*s)))
}

// packNode packs the pointer, slice or map in slot.
func (d *Deduper) packNode(n *node, slot unsafe.Pointer, depth int) {
	data := (*unsafe.Pointer)(slot)
	if *data == nil || depth == maxDepth {
		return
	}
	length := n.length(slot)
	if !n.shared || length == 0 {
		d.packContents(n, slot, depth+1)
		return
	}
	sum := d.digestNode(n, slot, depth)
	k := keyOf(sum.hash, length)
	if p := d.recall(&n.table, k, sum.size); p != nil && d.equalContents(n, p, *data, length, depth+1) {
		*data = p
		if n.kind == kindSlice {
			(*sliceHeader)(slot).cap = length
		}
		return
	}
	d.packContents(n, slot, depth+1)
	d.remember(&n.table, k, sum.size, *data)
}

// packContents packs what slot refers to, in new memory if the old may not be changed or is too roomy.
func (d *Deduper) packContents(n *node, slot unsafe.Pointer, depth int) {
	switch n.kind {
	case kindPointer:
		data := (*unsafe.Pointer)(slot)
		if n.copied {
			fresh := reflect.New(n.elem.typ)
			fresh.Elem().Set(reflect.NewAt(n.elem.typ, *data).Elem())
			*data = fresh.UnsafePointer()
		}
		d.pack(n.elem, *data, depth)
	case kindSlice:
		s := (*sliceHeader)(slot)
		// The allocator rounds up by as much as an eighth anyway.
		if n.copied || s.cap-s.len > s.cap/8 {
			old, fresh := reflect.NewAt(n.typ, slot).Elem(), reflect.MakeSlice(n.typ, s.len, s.len)
			reflect.Copy(fresh, old)
			old.Set(fresh)
		}
		if len(n.elem.packed) > 0 {
			for i := range s.len {
				d.pack(n.elem, n.index(s.data, i), depth)
			}
		}
	default:
		d.packMap(n, slot, depth)
	}
}

func (d *Deduper) packMap(n *node, slot unsafe.Pointer, depth int) {
	old := n.mapAt(*(*unsafe.Pointer)(slot))
	packed := old
	// Assigning to a full map makes it grow even if the key is there, and the smallest holds eight entries.
	if n.copied || old.Len() >= 8 {
		packed = reflect.MakeMapWithSize(n.typ, old.Len())
	}
	e := n.borrow()
	defer n.giveBack(e)
	switch old, packed := old.Interface(), packed.Interface(); old := old.(type) {
	case map[string]string:
		packEntries(d, n, e, old, packed.(map[string]string), depth)
	case map[string]any:
		packEntries(d, n, e, old, packed.(map[string]any), depth)
	default:
		for e.iter.Reset(reflect.ValueOf(old)); e.next(); {
			d.packString(e.keyAt)
			d.pack(n.elem, e.valueAt, depth)
			reflect.ValueOf(packed).SetMapIndex(e.key, e.value) // This replaces the stored key too.
		}
	}
	*(*unsafe.Pointer)(slot) = packed.UnsafePointer()
}

// packEntries is the loop of packMap for the commonest types of map, without reflection.
func packEntries[V any](d *Deduper, n *node, e *entry, old, packed map[string]V, depth int) {
	value := (*V)(e.valueAt)
	for *e.keyAt, *value = range old {
		d.packString(e.keyAt)
		d.pack(n.elem, e.valueAt, depth)
		packed[*e.keyAt] = *value
	}
}
