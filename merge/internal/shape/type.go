// Package shape describes what each position in an object holds and how it merges.
//
// A [Type] joins three sources: the table of built-in kinds, a schema of the user's, and rules. Types are immutable
// once built, and shared among goroutines.
package shape

import "sync"

// Kind is the sort of value that a position holds.
type Kind uint8

// The kinds.
const (
	Any    Kind = iota // not known: the value decides
	Struct             // a map with named fields
	Map                // a map whose keys are data
	List
	String
	Number
	Bool
	IntOrString
	Quantity
	Bytes  // base64 text
	Opaque // JSON that is compared and replaced as it stands
)

// Flags are the yes-or-no facts about a position.
type Flags uint32

// Where a type came from, and what its schema says.
const (
	Builtin     Flags = 1 << iota // the server decodes it into a Go type of Kubernetes
	Guessed                       // part of a custom resource that looks like a built-in type
	Declared                      // the server is known to keep it
	Plain                         // not a pointer in Go: its zero value means unset
	Required                      // its parent is invalid without it
	Whole                         // when dropped, it goes with all that it holds
	Set                           // a list of scalars that several writers share
	Exclusive                     // a list that holds no items but ours
	Associative                   // a list whose keys come from a schema
	Rounded                       // a quantity that the server rounds up to thousandths

	Repeats       // a list where many items with one key are the norm
	UniqueIfUnset // a list where only one item may leave the Unique field unset
	Ignore        // never written
	Identity      // names the object: written by a create alone
	CreateOnly    // written only where it is missing
	Own           // holds nothing but what we want, and defaults
	OwnsBelow     // some position below it has Own
	Release       // left as it is when we stop setting it
	Sensitive     // never shown, recorded or hashed
	Annotations   // a map that may hold records
	NearSecret    // annotations of a Secret, where another tool's record holds the data
)

// Order says whether the order of a list has meaning.
type Order uint8

// The orders. Without one, an [Associative] list follows changes to desired's order and any other is Ordered.
const (
	Ordered Order = iota + 1
	Unordered
)

// Type describes one position.
type Type struct {
	Kind  Kind
	Order Order
	Flags Flags

	Fields map[string]*Type
	Elem   *Type   // list items, and map values that Fields does not name
	Where  []Where // list items that differ from Elem

	Keys      [][]string // paths within an item that identify it
	Unique    []string   // a second field that no two items share
	Essential string     // the field that an item's real owner sets

	OneOf      [][]string
	Conditions []Condition
	Mirrors    []Mirror
	Grants     []Grant
	Fold       *Mirror // Field is write-only text, stored in Source as base64

	Defaults  []any // what the server may fill in; an empty map stands for a struct of defaults
	DefaultIf *DefaultIf

	overlays *sync.Map // by *Type: the results of Overlay
}

// Where gives the type of the list items whose fields have these values.
type Where struct {
	Match []Match
	Type  *Type
}

// Condition allows the value at Path only while Field has one of Values.
type Condition struct {
	Path   []Step
	Field  string
	Values []string
}

// Mirror is a Field that the server fills from its sibling Source.
type Mirror struct{ Field, Source string }

// Grant makes the sibling fields Owns wholly ours once desired has When, and leaves Cedes to others.
type Grant struct {
	When  string
	Owns  []string
	Cedes string
}

// DefaultIf replaces a type's Defaults with Value while the sibling Field is set.
type DefaultIf struct {
	Field string
	Value any
}

// Hidden is shown in place of a [Sensitive] value.
const Hidden = "(hidden)"

// Unknown is the type of a position that nothing describes.
var Unknown = &Type{}

// Has reports whether t has any of the flags.
func (t *Type) Has(flags Flags) bool { return t.Flags&flags != 0 }

// Field returns the type of a map's entry.
func (t *Type) Field(name string) *Type {
	if field, ok := t.Fields[name]; ok {
		return field
	}
	return t.Item()
}

// Item returns the type of a list's items.
func (t *Type) Item() *Type {
	if t.Elem != nil {
		return t.Elem
	}
	return Unknown
}

// Clone returns a copy to change. Its maps and slices are still shared.
func (t *Type) Clone() *Type {
	clone := *t
	clone.overlays = nil
	if !t.Has(Builtin | Guessed) {
		clone.overlays = new(sync.Map)
	}
	return &clone
}

// open returns a type that holds anything, with these flags at every depth.
func open(flags Flags) *Type {
	t := (&Type{Flags: flags}).Clone()
	t.Elem = t
	return t
}

// String names the kind as an error message would.
func (k Kind) String() string {
	return [...]string{
		Any: "any value", Struct: "a map", Map: "a map", List: "a list", String: "a string", Number: "a number",
		Bool: "a boolean", IntOrString: "a number or a string", Quantity: "a quantity", Bytes: "base64 text",
		Opaque: "any value",
	}[k]
}
