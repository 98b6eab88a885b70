package tree

import (
	"fmt"
	"reflect"
	"slices"
)

// The limits. The API server stores at most 1.5 MiB, and the deepest real objects nest about 60 levels.
const (
	MaxDepth  = 1000
	MaxValues = 2_000_000
)

// Slab hands out zeroed slices, and takes them all back at once.
type Slab[T any] struct {
	buf  []T
	used int
}

// Take returns n zero values.
func (s *Slab[T]) Take(n int) []T {
	if s.used+n > len(s.buf) {
		s.buf, s.used = make([]T, max(n, 2*len(s.buf), 64)), 0
	}
	s.used += n
	return s.buf[s.used-n : s.used : s.used]
}

// Reset ends the life of all that was taken.
func (s *Slab[T]) Reset() {
	clear(s.buf[:s.used])
	s.used = 0
}

// Arena holds the nodes of one merge. Its zero value is ready to use.
//
// After the first failure every map and list that has not been read is empty, so that all walks end soon and only the
// outermost caller has to look at Err.
type Arena struct {
	Err error

	nodes  Slab[Node]
	lists  Slab[*Node]
	values Slab[reflect.Value]
	count  int

	irregular bool // copyContent has given up once, and is not tried again
}

// Reset ends the life of all nodes.
func (a *Arena) Reset() {
	a.nodes.Reset()
	a.lists.Reset()
	a.values.Reset()
	a.Err, a.count, a.irregular = nil, 0, false
}

// Fail records an error at n, unless there is one already.
func (a *Arena) Fail(n *Node, format string, args ...any) {
	if a.Err != nil {
		return
	}
	a.Err = fmt.Errorf(format, args...)
	path, root := a.Path(n), n
	for root.Parent != nil {
		root = root.Parent
	}
	if limit := 200; len(path) > limit {
		path = path[:limit] + "..."
	}
	if path != "" {
		path = " " + path
	}
	a.Err = fmt.Errorf("%s%s: %w", root.Key, path, a.Err)
}

// Kids returns the children of n: a map's sorted by key, and none for a scalar or a missing node.
func (a *Arena) Kids(n *Node) []*Node {
	if n == nil {
		return nil
	}
	if n.source != nil {
		a.open(n)
	}
	return n.kids
}

// Get returns a map's entry, or nil if that is missing or null.
func (a *Arena) Get(n *Node, key string) *Node {
	if !n.Is(Map) {
		return nil
	}
	if entry := a.Entry(n, key); !entry.Is(Null) {
		return entry
	}
	return nil
}

// Entry returns an entry of the map n, even a null one, or nil. If n [Node.IsSparse], it reads no other.
func (a *Arena) Entry(n *Node, key string) *Node {
	if n.IsSparse() {
		return a.pick(n, key)
	}
	kids := a.Kids(n)
	if len(kids) > 8 {
		i, _ := search(kids, key)
		kids = kids[i:min(i+1, len(kids))]
	}
	return find(kids, key)
}

func find(entries []*Node, key string) *Node {
	for _, entry := range entries {
		if entry.Key == key {
			return entry
		}
	}
	return nil
}

// At follows keys from n.
func (a *Arena) At(n *Node, keys ...string) *Node {
	for _, key := range keys {
		n = a.Get(n, key)
	}
	return n
}

// NewList returns an empty slice with room for n nodes.
func (a *Arena) NewList(n int) []*Node { return a.lists.Take(n)[:0] }

// New returns a node that belongs to no object.
func (a *Arena) New(key string, kind Kind) *Node {
	n := &a.nodes.Take(1)[0]
	n.Key, n.Kind = key, kind
	return n
}

// Derive returns a node in n's place with other children. It keeps n's Parent and Index, which is how a later
// comparison with the original tree tells an edited value from a new one.
func (a *Arena) Derive(n *Node, kids []*Node) *Node {
	derived := &a.nodes.Take(1)[0]
	*derived = *n
	derived.SetKids(kids)
	return derived
}

// Put returns the map n with this entry, or without key if the entry is nil.
func (a *Arena) Put(n *Node, key string, entry *Node) *Node {
	old := a.Kids(n)
	i, found := search(old, key)
	if found && old[i] == entry || !found && entry == nil {
		return n
	}
	kids := append(a.NewList(len(old)+1), old...)
	if found {
		kids = slices.Delete(kids, i, i+1)
	}
	if entry != nil {
		kids = slices.Insert(kids, i, entry)
	}
	return a.Derive(n, kids)
}
