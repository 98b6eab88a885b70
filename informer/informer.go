package informer

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// Object is an API object: typed, unstructured or metadata-only.
type Object interface {
	metav1.Object
	runtime.Object
}

// Client is what the client of one resource has in any generated clientset, with object type T and list type L.
// Get is never called; it lets Go infer T.
type Client[T Object, L runtime.Object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	List(ctx context.Context, opts metav1.ListOptions) (L, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
}

// An Informer is a shared informer of the union of a resource's filters, and its lister. Its factory runs it.
type Informer[T Object] struct {
	cache.SharedIndexInformer
	*Lister[T]
}

// For returns the factory's informer of a namespaced resource, through a generated clientset or its fake:
//
//	pods, err := informer.For(factory, corev1.Resource("pods"), clientset.CoreV1().Pods)
//
// Later calls for the same resource and type return the same informer. It fails if the resource has no filter, or if
// the factory has stopped.
func For[T Object, L runtime.Object, C Client[T, L]](f *Factory, resource schema.GroupResource, in func(namespace string) C) (*Informer[T], error) {
	if in == nil {
		return nil, errNoClient
	}
	return informerFor[T](f, resource.WithVersion(""), clientOf[T](in, in(metav1.NamespaceAll)))
}

// ForClusterScoped is [For] for a resource without namespaces. It ignores those of a filter, and fails if the filter
// has nothing else.
func ForClusterScoped[T Object, L runtime.Object](f *Factory, resource schema.GroupResource, c Client[T, L]) (*Informer[T], error) {
	if typednil.Is(c) {
		return nil, errNoClient
	}
	all := clientOf[T](func(string) Client[T, L] { return c }, c)
	all.clusterScoped = true
	return informerFor[T](f, resource.WithVersion(""), all)
}

// ForDynamic is [For] for unstructured objects. A cluster-scoped resource needs filters without namespaces.
func ForDynamic(f *Factory, resource schema.GroupVersionResource, c dynamic.Interface) (*Informer[*unstructured.Unstructured], error) {
	if typednil.Is(c) {
		return nil, errNoClient
	}
	return informerFor[*unstructured.Unstructured](f, resource, clientOf[*unstructured.Unstructured](c.Resource(resource).Namespace, c))
}

// ForMetadata is [ForDynamic] for the objects' metadata alone.
func ForMetadata(f *Factory, resource schema.GroupVersionResource, c metadata.Interface) (*Informer[*metav1.PartialObjectMetadata], error) {
	if typednil.Is(c) {
		return nil, errNoClient
	}
	return informerFor[*metav1.PartialObjectMetadata](f, resource, clientOf[*metav1.PartialObjectMetadata](c.Resource(resource).Namespace, c))
}

var errNoClient = errors.New("the informer's client is nil")

// informerKey tells a factory's informers apart. The version is empty where the type implies it.
type informerKey struct {
	resource schema.GroupVersionResource
	typ      reflect.Type
}

func informerFor[T Object](f *Factory, resource schema.GroupVersionResource, c client) (*Informer[T], error) {
	if resource.Resource == "" {
		return nil, errors.New("the informer's resource has no name")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped() {
		return nil, fmt.Errorf("informer of %s: %w", resource.GroupResource(), errStopped)
	}
	key := informerKey{resource, reflect.TypeFor[T]()}
	if informer, ok := f.byKey[key]; ok {
		return informer.(*Informer[T]), nil
	}
	s := f.newShared(resource.GroupResource(), c, f.resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, nil)
	if s.invalid != nil {
		return nil, s.invalid
	}
	informer := &Informer[T]{s, NewLister[T](s.GetIndexer(), resource.GroupResource())}
	f.byKey[key] = informer
	f.informers = append(f.informers, s)
	f.start(s)
	return informer, nil
}
