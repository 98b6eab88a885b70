// Package tree reads typed and unstructured objects as one sort of tree, so that merging is written once.
//
// Nodes live in an [Arena] that is used again, and a map or list is read only when its children are asked for.
// The objects themselves are never written to.
package tree

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// Kind is the sort of a node's value.
type Kind uint8

// The kinds of JSON, and two that stand for a value in a record.
const (
	Null Kind = iota
	Bool
	Int
	Float
	String
	Map
	List
	Digest   // a string known by its checksum
	Wildcard // any value
)

// String names the kind as an error message would.
func (k Kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a number", "a string", "a map", "a list", "a string", "a value"}[k]
}

// Node is one value. A nil *Node is a missing one.
type Node struct {
	Key    string // within a map
	Str    string
	Num    int64 // a Bool, an Int, a Digest, or the bits of a Float
	Parent *Node
	Type   *shape.Type // set by whoever walks the tree

	kids   []*Node // while source is set, those that were picked from it
	source any     // a Map or List that has not been read yet

	Index int32 // within a list
	depth int16
	Kind  Kind

	Soft    bool // a zero value, which asks for nothing
	Wanted  bool // desired asks for it
	Omitted bool // left out of the record
}

// Is reports whether n is there and has this kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// IsContainer reports whether n is a map or a list.
func (n *Node) IsContainer() bool { return n.Kind == Map || n.Kind == List }

// SmallMap is the most entries that a sparse map has.
const SmallMap = 32

// IsSparse reports whether n is a small unstructured map of which only single entries have been read, if any.
// Looking a few keys up in one is cheaper than going through it.
func (n *Node) IsSparse() bool {
	m, ok := n.source.(map[string]any)
	return ok && len(m) <= SmallMap
}

// IsZero reports whether n is null, false, 0 or "".
func (n *Node) IsZero() bool { return n.Kind <= String && n.Num == 0 && n.Str == "" }

// Float returns the value of a Float.
func (n *Node) Float() float64 { return math.Float64frombits(uint64(n.Num)) }

// Integer returns the value of a whole number, however it is spelled.
func (n *Node) Integer() (int64, bool) {
	if n.Kind != Float {
		return n.Num, n.Kind == Int
	}
	f := n.Float()
	return int64(f), f == math.Trunc(f) && math.Abs(f) < 1<<63
}

// Text returns a scalar as text, and "" for anything else.
func (n *Node) Text() string {
	switch {
	case n == nil:
		return ""
	case n.Kind == Bool || n.Kind == Int || n.Kind == Float:
		return string(n.AppendLiteral(nil))
	default:
		return n.Str
	}
}

// AppendLiteral adds a boolean or a number as JSON.
func (n *Node) AppendLiteral(b []byte) []byte {
	if i, ok := n.Integer(); ok {
		return strconv.AppendInt(b, i, 10)
	}
	if n.Kind == Bool {
		return strconv.AppendBool(b, n.Num != 0)
	}
	return strconv.AppendFloat(b, n.Float(), 'g', -1, 64)
}

// SetKids replaces the children of a node that has been read. A map's must be sorted by key.
func (n *Node) SetKids(kids []*Node) { n.kids, n.source = kids, nil }

// search finds where key is, or belongs, among a map's children.
func search(kids []*Node, key string) (int, bool) {
	return slices.BinarySearchFunc(kids, key, func(n *Node, key string) int { return strings.Compare(n.Key, key) })
}

// Sort orders a map's children by key.
func Sort(kids []*Node) {
	if len(kids) > 12 {
		slices.SortFunc(kids, func(a, b *Node) int { return strings.Compare(a.Key, b.Key) })
		return
	}
	// Most maps are this small, and most keys differ in their first byte.
	for i := 1; i < len(kids); i++ {
		n, j := kids[i], i
		for ; j > 0 && Before(n.Key, kids[j-1].Key); j-- {
			kids[j] = kids[j-1]
		}
		kids[j] = n
	}
}

// Before reports whether a < b.
func Before(a, b string) bool {
	if a != "" && b != "" && a[0] != b[0] {
		return a[0] < b[0]
	}
	return a < b
}
