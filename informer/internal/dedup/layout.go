package dedup

import (
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
)

// kind says how a field is hashed, compared and packed.
type kind uint8

const (
	// kindBytes is compared bit by bit and never changed: numbers, and references that are not ours to follow.
	kindBytes kind = iota
	kindString
	// kindUnique is a string that no other object has, so that looking it up would be wasted.
	kindUnique
	kindPointer
	kindSlice
	kindMap
	// kindAny is an empty interface, as in unstructured objects.
	kindAny
	// kindQuantity precedes the fields of a [resource.Quantity], whose String method writes to it.
	kindQuantity
)

// field is one part of a value.
type field struct {
	kind   kind
	offset uintptr
	size   uintptr // of kindBytes
	node   *node   // of kindPointer, kindSlice and kindMap
}

// layout is a type with its nested structs flattened.
type layout struct {
	typ    reflect.Type
	size   uintptr
	fields []field
	// packed is the part of fields that packing may change.
	packed []field
}

// node describes a pointer, slice or map type: memory of its own, which equal values can share.
type node struct {
	kind kind
	typ  reflect.Type
	elem *layout
	// shared values are looked up in table.
	shared bool
	// copied values are never changed in place.
	copied bool
	table  table
	// spare holds map entries for reuse.
	spare []*entry
}

func (d *Deduper) layoutOf(t reflect.Type) *layout {
	l, ok := d.layouts[t]
	if ok {
		return l
	}
	l = &layout{typ: t, size: t.Size()}
	d.layouts[t] = l // Before flattening: a type may refer to itself.
	d.flatten(l, t, 0, true)
	for _, f := range l.fields {
		if f.kind != kindBytes && f.kind != kindUnique && f.kind != kindQuantity {
			l.packed = append(l.packed, f)
		}
	}
	return l
}

// flatten appends the fields of a t at offset. What unexported references lead to is their package's business.
func (d *Deduper) flatten(l *layout, t reflect.Type, offset uintptr, exported bool) {
	f := field{offset: offset}
	switch k := t.Kind(); {
	case k == reflect.Struct:
		if t == reflect.TypeFor[resource.Quantity]() {
			l.fields = append(l.fields, field{kind: kindQuantity, offset: offset})
		}
		for member := range t.Fields() {
			if member.Type.Kind() == reflect.String && identifies(t, member.Name) {
				l.fields = append(l.fields, field{kind: kindUnique, offset: offset + member.Offset})
				continue
			}
			d.flatten(l, member.Type, offset+member.Offset, exported && (member.IsExported() || member.Anonymous))
		}
		return
	case k == reflect.String:
		f.kind = kindString
	case exported && k == reflect.Pointer && t.Elem().Size() > 0:
		f.kind, f.node = kindPointer, d.nodeOf(kindPointer, t)
	case exported && k == reflect.Slice && t.Elem().Size() > 0:
		f.kind, f.node = kindSlice, d.nodeOf(kindSlice, t)
	case exported && k == reflect.Map && t.Key().Kind() == reflect.String:
		f.kind, f.node = kindMap, d.nodeOf(kindMap, t)
	case exported && k == reflect.Interface && t.NumMethod() == 0:
		f.kind = kindAny
	default:
		if n := len(l.fields) - 1; n >= 0 && l.fields[n].kind == kindBytes && l.fields[n].offset+l.fields[n].size == offset {
			l.fields[n].size += t.Size()
			return
		}
		f.size = t.Size()
	}
	l.fields = append(l.fields, f)
}

// identifies reports whether a field tells one object from all others. Such a string recurs only in the object's own
// next version, which would earn it a table entry that saves nothing.
func identifies(owner reflect.Type, name string) bool {
	switch owner.Name() + "." + name {
	case "ObjectMeta.Name", "ObjectMeta.UID", "ObjectMeta.ResourceVersion",
		"ContainerStatus.ContainerID", "ContainerStateTerminated.ContainerID", "PodStatus.PodIP", "PodIP.IP":
		return true
	}
	return false
}

func (d *Deduper) nodeOf(k kind, t reflect.Type) *node {
	n, ok := d.nodes[t]
	if ok {
		return n
	}
	// The allocator puts values under 16 bytes in common blocks. A lone survivor would keep a whole block alive
	// after the strings beside it have gone, so it moves.
	tiny := k == kindPointer && t.Elem().Size() < 16
	n = &node{kind: k, typ: t, shared: d.share, copied: d.share || tiny}
	d.nodes[t] = n
	d.tables = append(d.tables, &n.table)
	n.elem = d.layoutOf(t.Elem())
	if k == kindMap && t.Elem() == reflect.TypeFor[resource.Quantity]() {
		// Readers get a copy of a map's value, so its String method is harmless.
		plain := *n.elem
		plain.fields = plain.fields[1:]
		n.elem = &plain
	}
	return n
}

// describeJSON makes the nodes for what an empty interface holds in an unstructured object.
// An interface's data word is the map itself, or else points to a box that Go never changes.
func (d *Deduper) describeJSON() {
	d.object = d.nodeOf(kindMap, reflect.TypeFor[map[string]any]())
	d.boxedList = &node{kind: kindPointer, elem: d.layoutOf(reflect.TypeFor[[]any]()), copied: true}
	text := reflect.TypeFor[string]()
	d.boxedString = &node{
		kind:   kindPointer,
		elem:   &layout{typ: text, size: text.Size(), fields: []field{{kind: kindUnique}}},
		shared: true,
		copied: true,
	}
	d.tables = append(d.tables, &d.boxedString.table)
}
