package merge

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// Schema describes some custom kinds: their list types and keys, defaults and quantities.
// It is immutable. The zero value describes none.
type Schema struct {
	types map[schema.GroupVersionKind]*shape.Type
}

// Has reports whether s describes a kind.
func (s Schema) Has(gvk schema.GroupVersionKind) bool { return s.types[gvk] != nil }

// Kinds lists the kinds that s describes, in no order.
func (s Schema) Kinds() []schema.GroupVersionKind { return slices.Collect(maps.Keys(s.types)) }

// typeOf returns the type of a kind, or nil. Without a version, it is the only type that has the kind's name.
func (s Schema) typeOf(gvk schema.GroupVersionKind) *shape.Type {
	if gvk.Version != "" {
		return s.types[gvk]
	}
	var only *shape.Type
	for candidate, t := range s.types {
		if candidate.Kind == gvk.Kind {
			if only != nil {
				return nil
			}
			only = t
		}
	}
	return only
}

// SchemaFromSMD describes a kind by the named type of a structured-merge-diff schema, such as a typed.Parser holds.
// The names of built-in types, such as io.k8s.api.core.v1.PodTemplateSpec, need no definition.
func SchemaFromSMD(gvk schema.GroupVersionKind, s *smd.Schema, typeName string) (Schema, error) {
	if s == nil {
		return Schema{}, errors.New("merge: the schema is nil")
	}
	t, err := shape.FromSMD(s, typeName, &guessedTypes)
	if err != nil {
		return Schema{}, fmt.Errorf("merge: %w", err)
	}
	return Schema{map[schema.GroupVersionKind]*shape.Type{gvk: t}}, nil
}

// SchemaFromCRD describes each version of a CustomResourceDefinition, which may be typed or unstructured.
func SchemaFromCRD(crd runtime.Object) (Schema, error) {
	if typednil.Is(crd) {
		return Schema{}, errors.New("merge: the CustomResourceDefinition is nil")
	}
	var definition struct {
		Spec struct {
			Group    string
			Names    struct{ Kind string }
			Versions []struct {
				Name   string
				Schema struct{ OpenAPIV3Schema *shape.OpenAPI }
			}
		}
	}
	data, err := json.Marshal(crd)
	if err == nil {
		err = json.Unmarshal(data, &definition)
	}
	spec := definition.Spec
	if err == nil && (spec.Names.Kind == "" || len(spec.Versions) == 0) {
		err = errors.New("it lacks spec.names.kind or spec.versions")
	}
	if err != nil {
		return Schema{}, fmt.Errorf("merge: reading the CustomResourceDefinition: %w", err)
	}
	s := Schema{map[schema.GroupVersionKind]*shape.Type{}}
	for _, version := range spec.Versions {
		gvk := schema.GroupVersionKind{Group: spec.Group, Version: version.Name, Kind: spec.Names.Kind}
		s.types[gvk] = shape.FromOpenAPI(version.Schema.OpenAPIV3Schema, nil, &guessedTypes)
	}
	return s, nil
}

// SchemaFromOpenAPI describes the kinds of an OpenAPI v3 document in JSON, as a server publishes one for each
// group and version.
func SchemaFromOpenAPI(document []byte) (Schema, error) {
	var parsed struct {
		Components struct{ Schemas map[string]*shape.OpenAPI }
	}
	if err := json.Unmarshal(document, &parsed); err != nil {
		return Schema{}, fmt.Errorf("merge: reading the OpenAPI document: %w", err)
	}
	s := Schema{map[schema.GroupVersionKind]*shape.Type{}}
	for _, model := range parsed.Components.Schemas {
		// Options belong to every group, and a list is not merged.
		if model != nil && len(model.Kinds) == 1 && (model.Properties["items"] == nil || !strings.HasSuffix(model.Kinds[0].Kind, "List")) {
			s.types[model.Kinds[0]] = shape.FromOpenAPI(model, parsed.Components.Schemas, &guessedTypes)
		}
	}
	return s, nil
}
