package selector

import (
	"cmp"
	"slices"
	"sync"
)

// leafSize is the number of entries that a node tries in turn before it splits.
const leafSize = 3

// A node is part of a trie over required labels. The entries in and below a node at depth d agree on their first d
// terms. A node holds entries itself until there are too many, then passes each down by its next term, so the tree is
// only as deep as it takes to tell selectors apart, and no order of insertion makes it slow.
type node[K comparable] struct {
	slots []slot[K] // sorted by id
	holes int       // slots whose entry was removed
	fork  *fork[K]  // nil until the node splits; after that, slots holds only entries whose path ends here
}

type slot[K comparable] struct {
	id    uint64
	entry *entry[K]
}

// A fork holds a node's branches both ways, to be walked or looked up, whichever is shorter.
type fork[K comparable] struct {
	list  []*branch[K]
	byKey table[string, *branch[K]]
}

// A branch leads to the entries whose next term is on one key. It is never empty.
type branch[K comparable] struct {
	key      string
	byValue  table[string, *node[K]]
	anyValue *node[K]
	position int // in fork.list
}

func (n *node[K]) empty() bool { return len(n.slots) == 0 && (n.fork == nil || len(n.fork.list) == 0) }

func (n *node[K]) insert(e *entry[K], depth int) {
	if n.fork == nil && len(n.slots)-n.holes == leafSize {
		held := n.slots
		*n = node[K]{fork: &fork[K]{}}
		for _, s := range held {
			if s.entry != nil {
				n.insert(s.entry, depth)
			}
		}
	}
	if n.fork == nil || depth == e.routed {
		n.slots = append(n.slots, slot[K]{e.id, e})
		return
	}

	t := &e.terms[depth]
	b := n.fork.byKey.m[t.key]
	if b == nil {
		b = &branch[K]{key: t.key, position: len(n.fork.list)}
		n.fork.list = append(n.fork.list, b)
		n.fork.byKey.put(t.key, b)
	}
	if depth >= e.proven {
		if b.anyValue == nil {
			b.anyValue = &node[K]{}
		}
		b.anyValue.insert(e, depth+1)
		return
	}
	for _, value := range t.values {
		child := b.byValue.m[value]
		if child == nil {
			child = &node[K]{}
			b.byValue.put(value, child)
		}
		child.insert(e, depth+1)
	}
}

func (n *node[K]) remove(e *entry[K], depth int) {
	if n.fork == nil || depth == e.routed {
		i, _ := slices.BinarySearchFunc(n.slots, e.id, func(s slot[K], id uint64) int { return cmp.Compare(s.id, id) })
		n.slots[i].entry = nil
		if n.holes++; n.holes > len(n.slots)/4 {
			kept := slices.DeleteFunc(n.slots, func(s slot[K]) bool { return s.entry == nil })
			n.slots, n.holes = append([]slot[K](nil), kept...), 0
		}
		return
	}

	t := &e.terms[depth]
	b := n.fork.byKey.m[t.key]
	if depth >= e.proven {
		if b.anyValue.remove(e, depth+1); b.anyValue.empty() {
			b.anyValue = nil
		}
	} else {
		for _, value := range t.values {
			child := b.byValue.m[value]
			if child.remove(e, depth+1); child.empty() {
				b.byValue.remove(value)
			}
		}
	}
	if b.anyValue == nil && len(b.byValue.m) == 0 {
		n.fork.remove(b)
	}
}

func (f *fork[K]) remove(b *branch[K]) {
	f.list[len(f.list)-1].position = b.position
	f.list = swapRemove(f.list, b.position)
	f.byKey.remove(b.key)
}

// match adds the keys in and below n whose selectors match set. A label has one value, so no entry is met twice.
func (n *node[K]) match(set map[string]string, depth int, found *results[K], spare *sync.Pool) {
	for _, s := range n.slots {
		if e := s.entry; e != nil && e.matches(set, min(depth, e.proven)) {
			found.add(e.key, spare)
		}
	}

	switch {
	case n.fork == nil:
	case len(n.fork.list) <= len(set)+2: // Starting to range over a map costs about two lookups.
		for _, b := range n.fork.list {
			if value, ok := set[b.key]; ok {
				b.match(value, set, depth+1, found, spare)
			}
		}
	default:
		for key, value := range set {
			if b := n.fork.byKey.m[key]; b != nil {
				b.match(value, set, depth+1, found, spare)
			}
		}
	}
}

func (b *branch[K]) match(value string, set map[string]string, depth int, found *results[K], spare *sync.Pool) {
	if child := b.byValue.m[value]; child != nil {
		child.match(set, depth, found, spare)
	}
	if b.anyValue != nil {
		b.anyValue.match(set, depth, found, spare)
	}
}

// near appends the entries in and below n whose paths the sorted terms do not rule out. A forked one may repeat.
func (n *node[K]) near(terms []term, found []*entry[K]) []*entry[K] {
	for _, s := range n.slots {
		if s.entry != nil {
			found = append(found, s.entry)
		}
	}
	if n.fork == nil {
		return found
	}
	for _, b := range n.fork.list {
		t := find(terms, b.key)
		if b.anyValue != nil {
			found = b.anyValue.near(terms, found)
		}
		if t.closed && len(t.values) < len(b.byValue.m) {
			for _, value := range t.values {
				if child := b.byValue.m[value]; child != nil {
					found = child.near(terms, found)
				}
			}
			continue
		}
		for value, child := range b.byValue.m {
			if t.allows(value, true) {
				found = child.near(terms, found)
			}
		}
	}
	return found
}
