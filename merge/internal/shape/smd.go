package shape

import (
	"fmt"

	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// FromSMD converts a named type of a structured-merge-diff schema. Kubernetes' own model names lead to known.
func FromSMD(s *smd.Schema, name string, known *Loader) (*Type, error) {
	c := smdConverter{schema: s, known: known, named: map[string]*Type{}}
	t := c.convert(smd.TypeRef{NamedType: &name})
	return t, c.err
}

type smdConverter struct {
	schema *smd.Schema
	known  *Loader
	named  map[string]*Type // ends recursion
	err    error
}

func (c *smdConverter) convert(ref smd.TypeRef) *Type {
	t := (&Type{Flags: Declared}).Clone()
	if ref.NamedType != nil {
		name := *ref.NamedType
		if known := knownModel(c.known, name); known != nil {
			return known
		}
		if done := c.named[name]; done != nil {
			return done
		}
		c.named[name] = t
	}
	atom, ok := c.schema.Resolve(ref)
	switch {
	case !ok:
		c.err = fmt.Errorf("the schema has no type %q", *ref.NamedType)
	case atom.Map != nil && atom.List == nil && atom.Scalar == nil:
		c.object(t, atom.Map)
	case atom.List != nil && atom.Map == nil && atom.Scalar == nil:
		t.Kind = List
		relation := atom.List.ElementRelationship
		t.relate(relation == smd.Atomic, relation == smd.Associative, atom.Keys)
		t.Elem = c.convert(atom.List.ElementType)
	case atom.Scalar != nil && atom.Map == nil && atom.List == nil:
		t.Kind = map[smd.Scalar]Kind{smd.String: String, smd.Numeric: Number, smd.Boolean: Bool}[*atom.Scalar]
	default:
		t.Elem = open(Declared)
	}
	return t
}

func (c *smdConverter) object(t *Type, m *smd.Map) {
	t.Kind, t.Fields = Map, make(map[string]*Type, len(m.Fields))
	if len(m.Fields) > 0 {
		t.Kind = Struct
		if m.ElementRelationship == smd.Atomic {
			t.Flags |= Whole
		}
	}
	for _, union := range m.Unions {
		var members []string
		for _, member := range union.Fields {
			members = append(members, member.FieldName)
			if union.Discriminator != nil {
				path := []Step{{Field: member.FieldName}}
				t.Conditions = append(t.Conditions, Condition{path, *union.Discriminator, []string{member.DiscriminatorValue}})
			}
		}
		t.OneOf = append(t.OneOf, members)
	}
	if m.ElementType != (smd.TypeRef{}) {
		t.Elem = c.convert(m.ElementType)
	}
	for _, f := range m.Fields {
		field := c.convert(f.Type)
		switch f.Default.(type) {
		case string, bool, int, int64, float64: // YAML maps have keys of any type, and no list key is a map
			field = field.Clone()
			field.Defaults = []any{f.Default}
		}
		t.Fields[f.Name] = field
	}
}
