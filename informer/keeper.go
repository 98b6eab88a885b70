package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/evenkeel-k8s/evenkeel/internal/metapatch"
)

// KeeperOptions configure a [Keeper]. Resources and Ours are required.
type KeeperOptions struct {
	// Resources are those whose objects carry the label. The keeper needs the verbs list and patch on them, in the
	// namespaces of their filters.
	Resources []schema.GroupVersionResource
	// Ours reports whether an object that lacks the label should have it. It must rest on proof that users cannot
	// supply by accident, such as the controller's UID: see [Factory.ControlledBy]. An error means that it cannot tell
	// yet, and it is asked again. It may be called concurrently, and must not change the object.
	Ours func(ctx context.Context, obj metav1.Object) (bool, error)

	// PatchesPerSecond limits the keeper's writes. The default is 20.
	PatchesPerSecond float64
	// SweepInterval is the time between sweeps, once one has found nothing. The default is an hour.
	SweepInterval time.Duration
}

// A Keeper puts a [Label] on the objects that should have it and do not: because someone took it off, or because an
// older version of the controller made them.
//
// An object that loses the label while the keeper runs stays in the factory's caches until it has it back, so handlers
// see an update and no delete. Only if the patch keeps failing does it leave. The rest are found by sweeps: paged,
// metadata-only lists of all that lacks the label, at the start and from time to time. The keeper stores nothing, so
// after a crash it goes on where it was. A patch changes only the label, and only on the very version of the object
// that Ours accepted.
type Keeper struct {
	factory *Factory
	client  metadata.Interface
	label   Label
	opts    KeeperOptions
	limiter *rate.Limiter
	// swept and migrated are closed for WaitForSweep and WaitForMigration.
	swept, migrated chan struct{}

	// mu guards all that follows.
	mu sync.Mutex
	// queue holds the objects that have lost the label while listed. It is nil before Start.
	queue workqueue.TypedRateLimitingInterface[stray]
	// searchErr and patchErr are the failures of the last sweep.
	searchErr, patchErr error
}

// stray is an object that may need the label.
type stray struct {
	resource schema.GroupVersionResource
	name     cache.ObjectName
}

const (
	// patience is the number of failed attempts after which an object is no longer waited for.
	patience = 3
	// maxAttempts is the number after which it is left to the sweeps.
	maxAttempts = 10
)

// NewKeeper returns a keeper of label for the factory's informers. It makes no request until [Keeper.Start].
func NewKeeper(f *Factory, client metadata.Interface, label Label, opts KeeperOptions) (*Keeper, error) {
	switch {
	case f == nil || isNil(client):
		return nil, errors.New("a keeper needs a factory and a client")
	case label.key == "":
		return nil, errors.New("a keeper needs a label from NewLabel")
	case len(opts.Resources) == 0 || opts.Ours == nil:
		return nil, errors.New("KeeperOptions needs Resources and Ours")
	case !(opts.PatchesPerSecond >= 0) || opts.SweepInterval < 0:
		return nil, fmt.Errorf("KeeperOptions: PatchesPerSecond (%v) and SweepInterval (%v) must not be negative", opts.PatchesPerSecond, opts.SweepInterval)
	}
	for _, resource := range opts.Resources {
		_, err := f.namespacesFor(resource.GroupResource())
		if err := cmp.Or(checkResource(resource.GroupResource()), err); err != nil {
			return nil, fmt.Errorf("KeeperOptions.Resources: %s: %w", resource.GroupResource(), err)
		}
	}
	opts.Resources = slices.Clone(opts.Resources)
	opts.SweepInterval = cmp.Or(opts.SweepInterval, time.Hour)
	return &Keeper{
		factory:  f,
		client:   client,
		label:    label,
		opts:     opts,
		limiter:  rate.NewLimiter(rate.Limit(cmp.Or(opts.PatchesPerSecond, 20)), 1),
		swept:    make(chan struct{}),
		migrated: make(chan struct{}),
	}, nil
}

// Start runs the keeper until ctx ends, logging failures and retrying. Its only error is for a second call.
// It makes a Keeper a controller-runtime Runnable, which a manager runs on the leader.
func (k *Keeper) Start(ctx context.Context) error {
	k.mu.Lock()
	if k.queue != nil {
		k.mu.Unlock()
		return errors.New("the keeper has already been started")
	}
	k.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[stray](100*time.Millisecond, time.Minute))
	k.mu.Unlock()

	var worker sync.WaitGroup
	defer worker.Wait()
	defer k.queue.ShutDown()
	defer k.factory.enlist(k)()
	worker.Go(func() { k.work(ctx) })
	k.sweepRepeatedly(ctx)
	return nil
}

// claim reports whether obj, which has left a cache, is getting its label back.
func (k *Keeper) claim(ctx context.Context, resource schema.GroupResource, obj Object) bool {
	i := slices.IndexFunc(k.opts.Resources, func(r schema.GroupVersionResource) bool { return r.GroupResource() == resource })
	if i < 0 || k.label.on(obj) {
		return false
	}
	if ours, err := k.opts.Ours(ctx, meta.AsPartialObjectMetadata(obj)); !ours && err == nil {
		return false
	}
	s := stray{k.opts.Resources[i], cache.MetaObjectToName(obj)}
	failures := k.queue.NumRequeues(s)
	if failures == 0 {
		k.queue.Add(s)
	}
	return failures < patience
}

func (k *Keeper) work(ctx context.Context) {
	for {
		s, shutDown := k.queue.Get()
		if shutDown {
			return
		}
		err := k.restore(ctx, s)
		if err != nil && ctx.Err() == nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Cannot put a label back")
		}
		if err != nil && k.queue.NumRequeues(s) < maxAttempts {
			k.queue.AddRateLimited(s)
		} else {
			k.queue.Forget(s)
		}
		k.queue.Done(s)
	}
}

// restore labels an object if, as it is now, it lacks the label and is ours.
func (k *Keeper) restore(ctx context.Context, s stray) (err error) {
	for range patience {
		if err = k.tryRestore(ctx, s); !apierrors.IsConflict(err) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("labelling %s %s with %s: %w", s.resource.GroupResource(), s.name, k.label, err)
	}
	return nil
}

func (k *Keeper) tryRestore(ctx context.Context, s stray) error {
	if err := k.limiter.Wait(ctx); err != nil { // Before the read, which would otherwise go stale.
		return err
	}
	client := k.client.Resource(s.resource).Namespace(s.name.Namespace)
	list, err := client.List(ctx, metav1.ListOptions{FieldSelector: byName(s.name.Name)})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(list.Items, func(item metav1.PartialObjectMetadata) bool { return item.Name == s.name.Name })
	if i < 0 || k.label.on(&list.Items[i]) {
		return nil
	}
	obj := &list.Items[i]
	if ours, err := k.opts.Ours(ctx, obj); !ours || err != nil {
		return err
	}
	patch := metapatch.Patch{UID: obj.UID, ResourceVersion: obj.ResourceVersion, Labels: map[string]*string{k.label.key: &k.label.value}}
	patched, err := client.Patch(ctx, obj.Name, types.MergePatchType, patch.Bytes(), metav1.PatchOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case !k.label.on(patched):
		return errors.New("the server accepted the patch but not the label: does an admission webhook remove it?")
	}
	klog.FromContext(ctx).V(2).Info("Labelled an object", "resource", s.resource.GroupResource(), "object", klog.KObj(obj), "label", k.label)
	return nil
}

// enlist has k asked about objects that leave, until the result is called.
func (f *Factory) enlist(k *Keeper) (dismiss func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keepers = append(f.keepers, k)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.keepers = without(f.keepers, k)
	}
}

func (f *Factory) claim(ctx context.Context, resource schema.GroupResource, obj Object) bool {
	f.mu.Lock()
	keepers := f.keepers
	f.mu.Unlock()
	return slices.ContainsFunc(keepers, func(k *Keeper) bool { return k.claim(ctx, resource, obj) })
}
