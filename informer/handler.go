package informer

import (
	"fmt"

	"k8s.io/client-go/tools/cache"
)

// A Handler is a [cache.ResourceEventHandler] that tells an object that has stopped matching from one that is gone.
// Add it directly to an informer of this package, also through controller-runtime's GetInformer. To other handlers,
// and on other informers, both are deletes.
//
// Any of its functions may be nil. The objects are the cache's, and must not be changed.
type Handler[T Object] struct {
	Added   func(obj T)
	Updated func(old, obj T)
	// Left gets an object that exists but matches no filter any more: as last listed, and as it is now.
	// If Left is nil, Deleted gets the former.
	Left func(last, current T)
	// Deleted gets the last known state of an object that is gone. A namesake may have taken its place.
	Deleted func(last T)
}

// OnAdd calls Added.
func (h Handler[T]) OnAdd(obj any, _ bool) {
	if h.Added != nil {
		h.Added(obj.(T))
	}
}

// OnUpdate calls Updated.
func (h Handler[T]) OnUpdate(old, obj any) {
	if h.Updated != nil {
		h.Updated(old.(T), obj.(T))
	}
}

// OnDelete calls Deleted, with the object out of its tombstone if it is in one.
func (h Handler[T]) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	if h.Deleted != nil && obj != nil {
		h.Deleted(obj.(T))
	}
}

// leaveHandler is a Handler of any type.
type leaveHandler interface {
	accepts(example any) error
	onLeave(last, current any) (handled bool)
}

func (h Handler[T]) accepts(example any) error {
	if _, ok := example.(T); !ok {
		return fmt.Errorf("a %T cannot handle an informer's %T", h, example)
	}
	return nil
}

func (h Handler[T]) onLeave(last, current any) bool {
	if h.Left != nil {
		h.Left(last.(T), current.(T))
	}
	return h.Left != nil
}

// dispatcher turns a union's departures into what its handler understands.
type dispatcher struct{ cache.ResourceEventHandler }

func (d dispatcher) OnDelete(obj any) {
	gone, ok := obj.(*departure)
	if !ok { // Someone has written to the informer's store.
		d.ResourceEventHandler.OnDelete(obj)
		return
	}
	if h, ok := d.ResourceEventHandler.(leaveHandler); ok && gone.current != nil && h.onLeave(gone.Object, gone.current) {
		return
	}
	if obj = gone.Object; gone.unseen {
		obj = cache.DeletedFinalStateUnknown{Key: cache.MetaObjectToName(gone).String(), Obj: gone.Object}
	}
	d.ResourceEventHandler.OnDelete(obj)
}
