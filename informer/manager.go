package informer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// NewInformerFunc returns a value for the NewInformer field of controller-runtime's cache.Options, given the Scheme
// and Mapper of the same options. The cache then has the factory's filters and transform, and the factory knows of
// its informers, so [Factory.Check] and a [Keeper] work. The cache runs them: the factory needs no Run.
//
// Leave the cache's own selectors unset, since they would replace the factory's. A transform of its own replaces the
// factory's too. A filter's namespaces become field selectors, which need a ClusterRole; for a Role in each
// namespace, use the cache's DefaultNamespaces instead. The informer of a kind with no filter never syncs, and says
// why in the log and in Check.
//
//	options.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
//		opts.NewInformer = factory.NewInformerFunc(opts.Scheme, opts.Mapper)
//		return cache.New(config, opts)
//	}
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

// ControllerUID returns the UID of an object's controller, if it has one, for controller-runtime's IndexField. A list
// by that index has a parent's own children, whatever has become of their other labels, and no foreign object that
// has copied them. The empty UID, which fake clients give every object, controls nothing.
//
//	err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, "controller", informer.ControllerUID)
func ControllerUID[O metav1.Object](obj O) []string {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && ref.UID != "" {
		return []string{string(ref.UID)}
	}
	return nil
}

func mappingOf(example runtime.Object, scheme runtime.ObjectTyper, mapper meta.RESTMapper) (*meta.RESTMapping, error) {
	if typednil.Is(scheme) || typednil.Is(mapper) {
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
