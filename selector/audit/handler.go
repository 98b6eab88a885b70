package audit

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// Handler returns an informer's event handler that keeps the set current. Add it to one informer for each kind that
// matters. A malformed object leaves the set, and its error goes to onError, which may be nil.
func (a *Auditor) Handler(onError func(error)) cache.ResourceEventHandler {
	apply := func(item any, change func(runtime.Object) error) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		object, _ := item.(runtime.Object)
		if err := change(object); err != nil && onError != nil {
			onError(err)
		}
	}
	store := func(object runtime.Object) error {
		err := a.Add(object)
		if err != nil {
			_ = a.Delete(object) // It can fail only as Add did.
		}
		return err
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { apply(item, store) },
		UpdateFunc: func(_, item any) { apply(item, store) },
		DeleteFunc: func(item any) { apply(item, a.Delete) },
	}
}
