package dedup

import (
	"reflect"
	"unsafe"
)

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// length returns the number of elements that slot refers to.
func (n *node) length(slot unsafe.Pointer) int {
	switch n.kind {
	case kindSlice:
		return (*sliceHeader)(slot).len
	case kindMap:
		return n.mapAt(*(*unsafe.Pointer)(slot)).Len()
	}
	return 1
}

// index returns the address of an element of the array at data.
func (n *node) index(data unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(data, uintptr(i)*n.elem.size)
}

// mapAt returns the map whose one word is data.
func (n *node) mapAt(data unsafe.Pointer) reflect.Value {
	m := reflect.Zero(n.typ).Interface()
	*(*unsafe.Pointer)(dataWord(unsafe.Pointer(&m))) = data
	return reflect.ValueOf(m)
}

// dataWord returns the address of the second word of the interface at slot.
func dataWord(slot unsafe.Pointer) unsafe.Pointer {
	return unsafe.Add(slot, unsafe.Sizeof(slot))
}

// unbox returns the node for the content of the empty interface at slot, and the slot that refers to the content.
// The node is nil for numbers, booleans and all that JSON does not decode to.
func (d *Deduper) unbox(slot unsafe.Pointer) (*node, unsafe.Pointer) {
	switch (*(*any)(slot)).(type) {
	case string:
		return d.boxedString, dataWord(slot)
	case map[string]any:
		return d.object, dataWord(slot)
	case []any:
		return d.boxedList, dataWord(slot)
	}
	return nil, nil
}

// entry iterates over a map, and holds an addressable copy of the current key and value.
type entry struct {
	iter       reflect.MapIter
	key, value reflect.Value
	keyAt      *string
	valueAt    unsafe.Pointer
}

func (e *entry) next() bool {
	if !e.iter.Next() {
		return false
	}
	e.key.SetIterKey(&e.iter)
	e.value.SetIterValue(&e.iter)
	return true
}

// borrow returns an entry for a map of type n. Maps nest, so several may be out at once.
func (n *node) borrow() *entry {
	if last := len(n.spare) - 1; last >= 0 {
		e := n.spare[last]
		n.spare = n.spare[:last]
		return e
	}
	key, value := reflect.New(n.typ.Key()), reflect.New(n.typ.Elem())
	return &entry{key: key.Elem(), value: value.Elem(), keyAt: (*string)(key.UnsafePointer()), valueAt: value.UnsafePointer()}
}

func (n *node) giveBack(e *entry) {
	e.iter.Reset(reflect.Value{})
	e.key.SetZero()
	e.value.SetZero()
	n.spare = append(n.spare, e)
}
