package selector

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// A Router maps an event on an object to the owners whose selectors match it. An owner sees the objects of its own
// namespace; one without a namespace sees all. The zero value is empty and ready, and is safe for concurrent use.
//
// Call [Router.Set] in the reconciler before it lists, so that no event falls between the two, and [Router.Delete]
// when the owner is gone.
type Router struct {
	mu         sync.RWMutex // guards namespaces, and keeps an index from being dropped while it gains an owner
	namespaces table[string, *Index[string]]
}

// Set makes s the selector of owner.
func (r *Router) Set(owner types.NamespacedName, s labels.Selector) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := r.namespaces.m[owner.Namespace]
	if index == nil {
		index = NewIndex[string]()
		r.namespaces.put(owner.Namespace, index)
	}
	index.Set(owner.Name, s)
}

// Delete forgets owner.
func (r *Router) Delete(owner types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if index := r.namespaces.m[owner.Namespace]; index != nil {
		if index.Delete(owner.Name); index.Len() == 0 {
			r.namespaces.remove(owner.Namespace)
		}
	}
}

// Owners returns the owners that select any of the objects, once each and in no set order. For an update, pass the
// old object and the new: an owner that has just lost a pod needs to hear of it too. Nil objects are skipped.
func (r *Router) Owners(objects ...metav1.Object) []types.NamespacedName {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var owners []types.NamespacedName
	seen := map[types.NamespacedName]bool{}
	collect := func(namespace string, set map[string]string) {
		if index := r.namespaces.m[namespace]; index != nil {
			for name := range index.Matching(set) {
				if owner := (types.NamespacedName{Namespace: namespace, Name: name}); !seen[owner] {
					seen[owner] = true
					owners = append(owners, owner)
				}
			}
		}
	}
	for _, object := range objects {
		if !typednil.Is(object) {
			set := object.GetLabels()
			collect(object.GetNamespace(), set)
			collect(metav1.NamespaceAll, set)
		}
	}
	return owners
}

// Handler returns an informer's event handler that calls enqueue for the [Router.Owners] of each object that is added,
// updated or deleted, deletions that the watch missed included.
func (r *Router) Handler(enqueue func(owner types.NamespacedName)) cache.ResourceEventHandler {
	route := func(before, after any) {
		if tombstone, ok := before.(cache.DeletedFinalStateUnknown); ok {
			before = tombstone.Obj
		}
		oldObject, _ := before.(metav1.Object)
		newObject, _ := after.(metav1.Object)
		for _, owner := range r.Owners(oldObject, newObject) {
			enqueue(owner)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { route(nil, object) },
		UpdateFunc: route,
		DeleteFunc: func(object any) { route(object, nil) },
	}
}

// MapFunc adapts r to controller-runtime, which calls it with both the old and the new object of an update:
//
//	handler.EnqueueRequestsFromMapFunc(selector.MapFunc[client.Object, reconcile.Request](router))
func MapFunc[O metav1.Object, R ~struct{ types.NamespacedName }](r *Router) func(context.Context, O) []R {
	return func(_ context.Context, object O) []R {
		owners := r.Owners(object)
		requests := make([]R, len(owners))
		for i, owner := range owners {
			requests[i] = R{owner}
		}
		return requests
	}
}
