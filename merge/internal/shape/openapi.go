package shape

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// OpenAPI is the part of an OpenAPI v3 schema that bears on merging.
type OpenAPI struct {
	Type                 string              `json:"type"`
	Pattern              string              `json:"pattern"`
	Ref                  string              `json:"$ref"`
	AllOf                []*OpenAPI          `json:"allOf"`
	Properties           map[string]*OpenAPI `json:"properties"`
	AdditionalProperties *OpenAPIOrBool      `json:"additionalProperties"`
	Items                *OpenAPI            `json:"items"`
	Required             []string            `json:"required"`
	Default              any                 `json:"default"`

	ListType        string                    `json:"x-kubernetes-list-type"`
	ListMapKeys     []string                  `json:"x-kubernetes-list-map-keys"`
	MapType         string                    `json:"x-kubernetes-map-type"`
	IntOrString     bool                      `json:"x-kubernetes-int-or-string"`
	PreserveUnknown bool                      `json:"x-kubernetes-preserve-unknown-fields"`
	Kinds           []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

// OpenAPIOrBool is a schema, or a boolean that says nothing of the values.
type OpenAPIOrBool struct{ Schema *OpenAPI }

// UnmarshalJSON implements [json.Unmarshaler].
func (s *OpenAPIOrBool) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, new(bool)) == nil {
		return nil
	}
	return json.Unmarshal(data, &s.Schema)
}

// FromOpenAPI converts a schema. References lead to the types of known, or else into components.
func FromOpenAPI(s *OpenAPI, components map[string]*OpenAPI, known *Loader) *Type {
	c := openAPIConverter{components, known, map[*OpenAPI]*Type{}}
	return c.convert(s)
}

type openAPIConverter struct {
	components map[string]*OpenAPI
	known      *Loader
	done       map[*OpenAPI]*Type // ends recursion
}

func (c *openAPIConverter) convert(s *OpenAPI) *Type {
	if s == nil {
		return open(Declared)
	}
	if t := c.done[s]; t != nil {
		return t
	}
	t := (&Type{Flags: Declared}).Clone()
	c.done[s] = t
	switch {
	case s.Ref != "":
		name := s.Ref[strings.LastIndexByte(s.Ref, '/')+1:]
		target := knownModel(c.known, name)
		if target == nil {
			target = c.convert(c.components[name])
		}
		*t = *target.Clone()
	case s.Type == "" && len(s.AllOf) == 1 && !s.IntOrString:
		*t = *c.convert(s.AllOf[0]).Clone()
	case s.IntOrString && strings.Contains(s.Pattern, "[KMGTPE]i"): // the pattern that generators give a Quantity
		t.Kind = Quantity
	case s.IntOrString:
		t.Kind = IntOrString
	case s.Type == "string":
		t.Kind = String
	case s.Type == "integer" || s.Type == "number":
		t.Kind = Number
	case s.Type == "boolean":
		t.Kind = Bool
	case s.Type == "array":
		t.Kind = List
		t.Elem = c.convert(s.Items)
		t.relate(s.ListType == "atomic", s.ListType == "set" || s.ListType == "map", s.ListMapKeys)
	case s.Type == "object":
		c.object(t, s)
	default:
		t.Elem = open(Declared)
	}
	if s.Default != nil {
		t.Defaults = []any{s.Default}
	}
	return t
}

func (c *openAPIConverter) object(t *Type, s *OpenAPI) {
	t.Kind, t.Fields = Struct, make(map[string]*Type, len(s.Properties))
	if s.AdditionalProperties != nil {
		t.Kind, t.Elem = Map, c.convert(s.AdditionalProperties.Schema)
	} else if s.PreserveUnknown {
		t.Elem = open(Declared)
	}
	if s.MapType == "atomic" && t.Kind == Struct {
		t.Flags |= Whole
	}
	for name, property := range s.Properties {
		field := c.convert(property)
		if slices.Contains(s.Required, name) {
			field.Flags |= Required
		}
		t.Fields[name] = field
	}
}

// relate records how a schema says that a list's items relate.
func (t *Type) relate(atomic, associative bool, keys []string) {
	switch {
	case atomic:
		t.Flags |= Exclusive
	case associative && len(keys) == 0:
		t.Flags |= Set | Associative
	case associative:
		t.Flags |= Associative
		for _, key := range keys {
			t.Keys = append(t.Keys, []string{key})
		}
	}
}

// knownModel returns the type for one of Kubernetes' own model names, or nil.
func knownModel(known *Loader, model string) *Type {
	if model == "io.k8s.apimachinery.pkg.api.resource.Quantity" {
		return &Type{Kind: Quantity, Flags: Declared}
	}
	return known.Named(ShortName(model))
}
