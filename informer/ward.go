package informer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/evenkeel-k8s/evenkeel/internal/metapatch"
)

// patience is the number of failed attempts after which an object is no longer waited for.
const patience = 3

// A ward is a keeper's work on one resource.
type ward struct {
	keeper   *Keeper
	resource schema.GroupVersionResource
	// queue holds the objects that have lost the label while listed. It is set before the factory knows the ward.
	queue workqueue.TypedInterface[cache.ObjectName]
	// wake asks for a sweep.
	wake chan struct{}
	// migrated is closed once a sweep has found nothing.
	migrated chan struct{}

	// mu guards all that follows.
	mu sync.Mutex
	// failed counts the failed patches of queued objects.
	failed map[cache.ObjectName]int
	// gaps counts the times that the caches may have missed an object. Sweeps have made up for the first covered.
	gaps, covered int
	// searchErr and patchErr are the failures of the last sweep.
	searchErr, patchErr error
}

func newWard(k *Keeper, resource schema.GroupVersionResource) *ward {
	return &ward{
		keeper:   k,
		resource: resource,
		wake:     make(chan struct{}, 1),
		migrated: make(chan struct{}),
		failed:   map[cache.ObjectName]int{},
		gaps:     1, // All time before the start.
	}
}

func (w *ward) run(ctx context.Context) {
	w.queue = workqueue.NewTyped[cache.ObjectName]()
	var worker sync.WaitGroup
	defer worker.Wait()
	defer w.queue.ShutDown()
	defer w.keeper.factory.enlist(w)()
	worker.Go(func() { w.work(ctx) })
	w.sweepRepeatedly(ctx)
}

// claim reports whether obj, which has left a cache, is getting its label back.
//
// The informer asks again after each read that finds the object still gone, and that is the only retry. So attempts
// are not used up while the server is down.
func (w *ward) claim(ctx context.Context, obj Object) bool {
	if ours, err := w.wants(ctx, obj); !ours && err == nil {
		return false
	}
	name := cache.MetaObjectToName(obj)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed[name] >= patience {
		delete(w.failed, name)
		signal(w.wake)
		return false
	}
	w.queue.Add(name)
	return true
}

// wants reports whether obj lacks the label and is ours.
func (w *ward) wants(ctx context.Context, obj Object) (bool, error) {
	if w.keeper.label.on(obj) {
		return false, nil
	}
	ours, err := w.keeper.opts.Ours(ctx, meta.AsPartialObjectMetadata(obj))
	if err != nil {
		return false, fmt.Errorf("cannot tell whether %s %s is ours: %w", w.resource.GroupResource(), cache.MetaObjectToName(obj), err)
	}
	return ours, nil
}

func (w *ward) work(ctx context.Context) {
	for {
		name, shutDown := w.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		err := w.restore(ctx, name)
		if err != nil && ctx.Err() == nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot put a label back")
		}
		w.mu.Lock()
		if w.failed[name]++; err == nil {
			delete(w.failed, name)
		}
		w.mu.Unlock()
		w.queue.Done(name)
	}
}

func (w *ward) client() client {
	for _, s := range w.informers() {
		if s.union.client.fake {
			return s.union.client
		}
	}
	return clientOf[*metav1.PartialObjectMetadata](w.keeper.client.Resource(w.resource).Namespace, w.keeper.client)
}

func (w *ward) informers() []*shared { return w.keeper.factory.informersOf(w.resource.GroupResource()) }

// restore labels an object if, as it is now, it lacks the label and is ours.
func (w *ward) restore(ctx context.Context, name cache.ObjectName) (err error) {
	for range patience {
		if err = w.tryRestore(ctx, name); !apierrors.IsConflict(err) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("labelling %s %s with %s: %w", w.resource.GroupResource(), name, w.keeper.label, err)
	}
	return nil
}

func (w *ward) tryRestore(ctx context.Context, name cache.ObjectName) error {
	if err := w.keeper.limiter.Wait(ctx); err != nil { // Before the read, which would otherwise go stale.
		return err
	}
	return w.wanted(ctx, name.Namespace, metav1.ListOptions{FieldSelector: byName(name.Name)}, func(obj Object) error {
		if obj.GetName() != name.Name { // A fake ignores the selector.
			return nil
		}
		label := w.keeper.label
		patch := metapatch.Patch{UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(), Labels: map[string]*string{label.key: &label.value}}
		patched, err := w.client().patch(ctx, name, patch.Bytes())
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		case !label.on(patched):
			return errors.New("the server accepted the patch but not the label: does an admission webhook remove it?")
		}
		klog.FromContext(ctx).V(2).Info("Labelled an object", "resource", w.resource.GroupResource(), "object", name, "label", label)
		return nil
	})
}

// wanted visits the objects of a list that should have the label and do not.
func (w *ward) wanted(ctx context.Context, namespace string, opts metav1.ListOptions, visit func(Object) error) error {
	for opts.Limit = pageSize; ; {
		list, page, err := w.client().page(ctx, namespace, opts)
		if err != nil {
			return requestError(w.resource.GroupResource(), "list", namespace, opts, err)
		}
		err = eachObject(list, func(obj Object) error {
			if ours, err := w.wants(ctx, obj); !ours {
				return err
			}
			return visit(obj)
		})
		if opts.Continue = page.Continue; err != nil || page.Continue == "" {
			return err
		}
	}
}

// enlist has w told of lists and asked about objects that leave, until the result is called.
func (f *Factory) enlist(w *ward) (dismiss func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	resource := w.resource.GroupResource()
	f.wards[resource] = append(f.wards[resource], w)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.wards[resource] = without(f.wards[resource], w)
	}
}

func (f *Factory) wardsOf(resource schema.GroupResource) []*ward {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.wards[resource]
}
