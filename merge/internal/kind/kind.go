// Package kind tells what kind an object is, also when its TypeMeta is empty.
package kind

import (
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// Kind is an object's apiVersion and kind, as far as they are known.
type Kind struct{ APIVersion, Name string }

// GroupVersionKind parses k.
func (k Kind) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Name)
}

// FromGroupVersionKind is the inverse of [Kind.GroupVersionKind].
func FromGroupVersionKind(gvk schema.GroupVersionKind) Kind {
	return Kind{gvk.GroupVersion().String(), gvk.Kind}
}

// IsBuiltin reports whether Kubernetes itself defines the kind.
func (k Kind) IsBuiltin() bool { return shape.NameOfKind(k.APIVersion, k.Name) != "" }

// OfContent returns the kind that unstructured content states.
func OfContent(content map[string]any) Kind {
	apiVersion, _ := content["apiVersion"].(string)
	name, _ := content["kind"].(string)
	return Kind{apiVersion, name}
}

// Of returns the kind that an object states, or else that of its Go type if this is built in or known to typer,
// which may be nil.
func Of(object runtime.Object, typer runtime.ObjectTyper) Kind {
	if u, ok := object.(runtime.Unstructured); ok {
		return OfContent(u.UnstructuredContent())
	}
	var stated Kind
	if objectKind := object.GetObjectKind(); objectKind != nil {
		stated = FromGroupVersionKind(objectKind.GroupVersionKind())
	}
	if stated.APIVersion != "" && stated.Name != "" {
		return stated
	}
	if builtin := ofModel(object); builtin.Name != "" {
		return builtin
	}
	if typer != nil {
		if kinds, _, err := typer.ObjectKinds(object); err == nil && len(kinds) == 1 {
			return FromGroupVersionKind(kinds[0])
		}
	}
	return stated
}

// models caches ofModel, by reflect.Type.
var models sync.Map

func ofModel(object runtime.Object) Kind {
	namer, ok := object.(interface{ OpenAPIModelName() string })
	if !ok {
		return Kind{}
	}
	known, ok := models.Load(reflect.TypeOf(object))
	if !ok {
		apiVersion, name := shape.KindOfModel(namer.OpenAPIModelName())
		known, _ = models.LoadOrStore(reflect.TypeOf(object), Kind{apiVersion, name})
	}
	return known.(Kind)
}

// GoName returns the name of an object's Go type, which by convention is its kind.
func GoName(object runtime.Object) string {
	t := reflect.TypeOf(object)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Name()
}
