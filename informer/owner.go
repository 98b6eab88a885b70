package informer

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// ownerTimeout bounds the wait for a cache of owners. A controller-runtime manager makes it when the controller starts.
const ownerTimeout = 30 * time.Second

// ControlledBy returns a test for [KeeperOptions.Ours]: an object is ours if its controller reference has the UID of
// an object in the factory's cache of owners. It makes no request. It waits for that cache to sync, and fails if there
// is none after 30 seconds.
//
// The proof is one step long: it covers a Job that the owner controls, but not that Job's pods.
func (f *Factory) ControlledBy(owners schema.GroupResource) func(context.Context, metav1.Object) (bool, error) {
	return func(ctx context.Context, obj metav1.Object) (bool, error) {
		ref := metav1.GetControllerOfNoCopy(obj)
		if ref == nil || ref.UID == "" || schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group != owners.Group {
			return false, nil
		}
		if !poll(ctx, ownerTimeout, func() bool { return len(f.informersOf(owners)) > 0 && f.synced(owners) }) {
			return false, fmt.Errorf("the factory has no synced informer of %s", owners)
		}
		for _, namespace := range []string{obj.GetNamespace(), ""} { // The owner may be cluster-scoped.
			if owner := f.cached(owners, cache.NewObjectName(namespace, ref.Name)); owner != nil {
				return owner.GetUID() == ref.UID, nil
			}
		}
		return false, nil
	}
}

// informersOf returns the informers of a resource: one for each type, and for each namespace of a controller-runtime
// cache.
func (f *Factory) informersOf(resource schema.GroupResource) []*shared {
	informers, _ := f.snapshot()
	return slices.DeleteFunc(slices.Clone(informers), func(s *shared) bool { return s.union.resource != resource })
}

// synced reports whether no informer of a resource has yet to sync.
func (f *Factory) synced(resource schema.GroupResource) bool {
	return !slices.ContainsFunc(f.informersOf(resource), func(s *shared) bool { return !s.HasSynced() })
}

// cached returns an object from any informer of a resource, or nil.
func (f *Factory) cached(resource schema.GroupResource, name cache.ObjectName) Object {
	for _, s := range f.informersOf(resource) {
		if item, ok, _ := s.GetStore().GetByKey(name.String()); ok {
			return item.(Object)
		}
	}
	return nil
}

// namespacesFor returns the namespaces that a resource's filters cover.
func (f *Factory) namespacesFor(resource schema.GroupResource) ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	filters, err := f.filtersFor(resource)
	return namespacesOf(filters...), err
}
