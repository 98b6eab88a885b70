package shape

import (
	"cmp"
	"maps"
	"slices"
)

// Overlay returns t, which comes from a user's schema or rules, completed by the built-in type that it resembles.
func (t *Type) Overlay(known *Type) *Type {
	if t.overlays == nil {
		return overlay(t, known)
	}
	result, ok := t.overlays.Load(known)
	if !ok {
		result, _ = t.overlays.LoadOrStore(known, overlay(t, known))
	}
	return result.(*Type)
}

func overlay(t, known *Type) *Type {
	if t == Unknown {
		return known
	}
	if t.Has(Builtin|Guessed|Sensitive) || !resembles(t.Kind, known.Kind) {
		return t
	}
	r := known.Clone()
	// Generators mark tolerations and the like as atomic. What we know of the list decides whether it is shared.
	r.Flags |= t.Flags &^ Exclusive
	r.Order = cmp.Or(t.Order, r.Order)
	r.OneOf = slices.Concat(r.OneOf, t.OneOf)
	r.Conditions = slices.Concat(r.Conditions, t.Conditions)
	r.Mirrors = slices.Concat(r.Mirrors, t.Mirrors)
	r.Grants = slices.Concat(r.Grants, t.Grants)
	if t.Keys != nil {
		r.Keys = t.Keys
	}
	if t.Unique != nil {
		r.Unique = t.Unique
	}
	if t.Defaults != nil {
		r.Defaults = t.Defaults
	}
	if t.Fields != nil {
		r.Fields = make(map[string]*Type, len(known.Fields))
		maps.Copy(r.Fields, known.Fields)
		for name, field := range t.Fields {
			r.Fields[name] = overlay(field, known.Field(name))
		}
	}
	if t.Elem != nil {
		r.Elem = overlay(t.Elem, known.Item())
	}
	for _, where := range t.Where {
		r.Where = append(slices.Clip(r.Where), Where{where.Match, overlay(where.Type, known.Item())})
	}
	return r
}

func resembles(declared, known Kind) bool {
	switch known {
	case Any:
		return false
	case Quantity:
		return declared != Struct && declared != Map && declared != List
	default:
		return declared == Any || declared == known
	}
}
