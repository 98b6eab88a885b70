package informer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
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
	return informerFor[T](f, resource.WithVersion(""), clientOf(in, in(metav1.NamespaceAll)))
}

// ForClusterScoped is [For] for a resource without namespaces. It ignores those of a filter, and fails if the filter
// has nothing else.
func ForClusterScoped[T Object, L runtime.Object](f *Factory, resource schema.GroupResource, c Client[T, L]) (*Informer[T], error) {
	if isNil(c) {
		return nil, errNoClient
	}
	all := clientOf(func(string) Client[T, L] { return c }, c)
	all.clusterScoped = true
	return informerFor[T](f, resource.WithVersion(""), all)
}

// ForDynamic is [For] for unstructured objects. A cluster-scoped resource needs filters without namespaces.
func ForDynamic(f *Factory, resource schema.GroupVersionResource, c dynamic.Interface) (*Informer[*unstructured.Unstructured], error) {
	if isNil(c) {
		return nil, errNoClient
	}
	return informerFor[*unstructured.Unstructured](f, resource, clientOf(c.Resource(resource).Namespace, c))
}

// ForMetadata is [ForDynamic] for the objects' metadata alone.
func ForMetadata(f *Factory, resource schema.GroupVersionResource, c metadata.Interface) (*Informer[*metav1.PartialObjectMetadata], error) {
	if isNil(c) {
		return nil, errNoClient
	}
	return informerFor[*metav1.PartialObjectMetadata](f, resource, clientOf(c.Resource(resource).Namespace, c))
}

var errNoClient = errors.New("the informer's client is nil")

// NewInformerFunc returns a value for the NewInformer field of controller-runtime's cache.Options, given the Scheme
// and Mapper of the same options. The cache then has the factory's filters and transform, and the factory knows of
// its informers, so [Factory.Check] and a [Keeper] work. The cache runs them: the factory needs no Run.
//
// Leave the cache's own selectors unset, since they would replace the factory's. A transform of its own replaces the
// factory's too. A filter's namespaces become field selectors, which need a ClusterRole; for a Role in each
// namespace, use the cache's DefaultNamespaces instead. The informer of a kind with no filter never syncs, and says
// why in the log and in Check.
func (f *Factory) NewInformerFunc(scheme runtime.ObjectTyper, mapper meta.RESTMapper) func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer {
	return func(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
		all := cache.ToListerWatcherWithContext(lw)
		within := func(namespace string, opts metav1.ListOptions) metav1.ListOptions {
			if namespace != metav1.NamespaceAll {
				opts.FieldSelector = and(opts.FieldSelector, fields.OneTermEqualSelector(namespaceField, namespace).String())
			}
			return opts
		}
		c := client{
			example: example,
			list: func(ctx context.Context, namespace string, opts metav1.ListOptions) (runtime.Object, error) {
				return all.ListWithContext(ctx, within(namespace, opts))
			},
			watch: func(ctx context.Context, namespace string, opts metav1.ListOptions) (watch.Interface, error) {
				return all.WatchWithContext(ctx, within(namespace, opts))
			},
		}
		resource := schema.GroupResource{Resource: fmt.Sprintf("%T", example)}
		mapping, err := mappingOf(example, scheme, mapper)
		if err == nil {
			resource, c.clusterScoped = mapping.Resource.GroupResource(), mapping.Scope.Name() == meta.RESTScopeNameRoot
		}
		return f.adopt(resource, c, resync, indexers, err)
	}
}

func mappingOf(example runtime.Object, scheme runtime.ObjectTyper, mapper meta.RESTMapper) (*meta.RESTMapping, error) {
	if isNil(scheme) || isNil(mapper) {
		return nil, errors.New("NewInformerFunc needs a scheme and a mapper")
	}
	kind := example.GetObjectKind().GroupVersionKind() // Unstructured and metadata-only examples have it.
	if kind.Empty() {
		kinds, _, err := scheme.ObjectKinds(example)
		if err != nil {
			return nil, err
		}
		kind = kinds[0]
	}
	return mapper.RESTMapping(kind.GroupKind(), kind.Version)
}

// client lists and watches one resource.
type client struct {
	list  func(ctx context.Context, namespace string, opts metav1.ListOptions) (runtime.Object, error)
	watch func(ctx context.Context, namespace string, opts metav1.ListOptions) (watch.Interface, error)
	// example has the objects' type. It may be a nil pointer.
	example       any
	clusterScoped bool
	fake          bool
}

// clientOf adapts the clients that in returns. origin is one of them, or what made them.
func clientOf[L runtime.Object, C interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}](in func(namespace string) C, origin any) client {
	return client{
		list: func(ctx context.Context, namespace string, opts metav1.ListOptions) (runtime.Object, error) {
			return in(namespace).List(ctx, opts)
		},
		watch: func(ctx context.Context, namespace string, opts metav1.ListOptions) (watch.Interface, error) {
			return in(namespace).Watch(ctx, opts)
		},
		fake: isFake(origin),
	}
}

// page makes one list request.
func (c client) page(ctx context.Context, namespace string, opts metav1.ListOptions) (runtime.Object, metav1.ListMeta, error) {
	if opts.Limit > 0 { // The server gives up after a minute. A request that outlives that has stalled on the way.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
	}
	list, err := c.list(ctx, namespace, opts)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	page, err := meta.ListAccessor(list)
	if err == nil && !c.fake {
		err = checkVersion(page.GetResourceVersion())
	}
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	return list, metav1.ListMeta{
		ResourceVersion:    page.GetResourceVersion(),
		Continue:           page.GetContinue(),
		RemainingItemCount: page.GetRemainingItemCount(),
	}, nil
}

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
	c.example = *new(T)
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
