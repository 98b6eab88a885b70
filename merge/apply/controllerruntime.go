package apply

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// ForControllerRuntime adapts controller-runtime's client.Client, or its fake:
//
//	apply.ForControllerRuntime(mgr.GetClient())
//
// The type parameters are inferred; they spare this module from importing controller-runtime. The client's scheme is
// the default for [Options.Scheme]. Schemas come from CustomResourceDefinitions, if the client may get those.
func ForControllerRuntime[
	O Object, P, G any,
	C interface{ ApplyToCreate(*CO) }, U interface{ ApplyToPatch(*UO) }, D interface{ ApplyToDelete(*DO) },
	CO, UO, DO any,
](client runtimeClient[O, P, G, C, U, D]) Client {
	if client == nil {
		return nil
	}
	return runtimeAdapter[O, P, G, C, U, D, CO, UO, DO]{client}
}

// runtimeClient is the part of client.Client that is used. O is its Object, P its Patch, and the rest are the options
// of each method.
type runtimeClient[O, P, G, C, U, D any] interface {
	Get(context.Context, types.NamespacedName, O, ...G) error
	Create(context.Context, O, ...C) error
	Patch(context.Context, O, P, ...U) error
	Delete(context.Context, O, ...D) error
	Scheme() *runtime.Scheme
	RESTMapper() meta.RESTMapper
}

// runtimeAdapter also knows the structs that options are applied to.
type runtimeAdapter[O, P, G, C, U, D, CO, UO, DO any] struct {
	runtimeClient[O, P, G, C, U, D]
}

func (a runtimeAdapter[O, _, _, _, _, _, _, _, _]) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	u := ref.stub()
	return u, a.runtimeClient.Get(ctx, types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, as[O](u))
}

func (a runtimeAdapter[O, _, _, C, _, _, CO, _, _]) Create(ctx context.Context, object *unstructured.Unstructured, opts metav1.CreateOptions) (*unstructured.Unstructured, error) {
	u := object.DeepCopy()
	return u, a.runtimeClient.Create(ctx, as[O](u), as[C](option[CO]{reflect.ValueOf(opts)}))
}

func (a runtimeAdapter[O, P, _, _, U, _, _, UO, _]) Patch(ctx context.Context, ref Ref, patch []byte, opts metav1.PatchOptions) (*unstructured.Unstructured, error) {
	u := ref.stub()
	return u, a.runtimeClient.Patch(ctx, as[O](u), as[P](jsonPatch[O](patch)), as[U](option[UO]{reflect.ValueOf(opts)}))
}

func (a runtimeAdapter[O, _, _, _, _, D, _, _, DO]) Delete(ctx context.Context, ref Ref, opts metav1.DeleteOptions) error {
	return a.runtimeClient.Delete(ctx, as[O](ref.stub()), as[D](option[DO]{reflect.ValueOf(opts)}))
}

func (a runtimeAdapter[_, _, _, _, _, _, _, _, _]) Mapping(_ context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	if a.RESTMapper() == nil {
		return guessMapping(kind), nil
	}
	return a.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
}

func (a runtimeAdapter[_, _, _, _, _, _, _, _, _]) Schema(ctx context.Context, kind schema.GroupVersionKind) (merge.Schema, error) {
	return schemaFromDefinition(ctx, a, kind)
}

// as converts a value to one of controller-runtime's interfaces, which it implements.
func as[T any](value any) T { return value.(T) }

// jsonPatch is a client.Patch.
type jsonPatch[O any] []byte

func (jsonPatch[_]) Type() types.PatchType    { return types.JSONPatchType }
func (p jsonPatch[O]) Data(O) ([]byte, error) { return p, nil }

// option sets the fields of controller-runtime's options T from those of the same name in apimachinery's.
type option[T any] struct{ from reflect.Value }

func (o option[T]) ApplyToCreate(to *T) { o.copy(to) }
func (o option[T]) ApplyToPatch(to *T)  { o.copy(to) }
func (o option[T]) ApplyToDelete(to *T) { o.copy(to) }

func (o option[T]) copy(to *T) {
	for field, value := range reflect.ValueOf(to).Elem().Fields() {
		if from := o.from.FieldByName(field.Name); from.IsValid() && !from.IsZero() {
			value.Set(from)
		}
	}
}
