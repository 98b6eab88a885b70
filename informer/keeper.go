package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// KeeperOptions configure a [Keeper]. Resources and Ours are required.
type KeeperOptions struct {
	// Resources are those whose objects carry the label. The keeper needs the verbs list and patch on them.
	Resources []schema.GroupVersionResource
	// Ours reports whether an object that lacks the label should have it. It must rest on proof that users cannot
	// supply by accident, such as the controller's UID: see [Factory.ControlledBy]. An error means that it cannot tell
	// yet, and it is asked again. It gets only metadata, which it must not change, and may be called concurrently.
	Ours func(ctx context.Context, obj metav1.Object) (bool, error)

	// Namespaces are where sweeps look. The default is the namespaces of each resource's filters. Set it if a
	// controller-runtime cache has DefaultNamespaces.
	Namespaces []string
	// PatchesPerSecond limits the keeper's writes. The default is 20.
	PatchesPerSecond float64
	// SweepInterval is the longest time between sweeps. The default is an hour.
	SweepInterval time.Duration
}

// A Keeper puts a [Label] on the objects that should have it and do not: because someone took it off, or because an
// older version of the controller made them.
//
// An object that loses the label while the keeper runs stays in the factory's caches until it has it back, so handlers
// see an update and no delete. Only if three patches fail does it leave. The rest are found by sweeps: paged,
// metadata-only lists of all that lacks the label. One follows each list by an informer, since no watch covered the
// time before it. The keeper stores nothing, so after a crash it goes on where it was. A patch changes only the label,
// and only on the very version of the object that Ours accepted.
type Keeper struct {
	factory *Factory
	client  metadata.Interface
	label   Label
	opts    KeeperOptions
	limiter *rate.Limiter
	wards   []*ward
	started atomic.Bool
}

// NewKeeper returns a keeper of label for the factory's informers. It makes no request until [Keeper.Start].
//
// Fake clients do not share their objects. So where an informer has a fake, the keeper uses that in place of client.
func NewKeeper(f *Factory, client metadata.Interface, label Label, opts KeeperOptions) (*Keeper, error) {
	switch {
	case f == nil || typednil.Is(client):
		return nil, errors.New("a keeper needs a factory and a client")
	case label.key == "":
		return nil, errors.New("a keeper needs a label from NewLabel")
	case len(opts.Resources) == 0 || opts.Ours == nil:
		return nil, errors.New("KeeperOptions needs Resources and Ours")
	case !(opts.PatchesPerSecond >= 0) || opts.SweepInterval < 0:
		return nil, fmt.Errorf("KeeperOptions: PatchesPerSecond (%v) and SweepInterval (%v) must not be negative", opts.PatchesPerSecond, opts.SweepInterval)
	}
	if err := checkNamespaces(opts.Namespaces); err != nil {
		return nil, fmt.Errorf("KeeperOptions.Namespaces: %w", err)
	}
	opts.Namespaces = slices.Clone(opts.Namespaces)
	opts.SweepInterval = cmp.Or(opts.SweepInterval, time.Hour)
	limit := min(rate.Limit(cmp.Or(opts.PatchesPerSecond, 20)), rate.Inf)
	k := &Keeper{factory: f, client: client, label: label, opts: opts, limiter: rate.NewLimiter(limit, 1)}
	for _, resource := range opts.Resources {
		if err := k.checkResource(resource); err != nil {
			return nil, fmt.Errorf("KeeperOptions.Resources: %s: %w", resource.GroupResource(), err)
		}
		k.wards = append(k.wards, newWard(k, resource))
	}
	return k, nil
}

func (k *Keeper) checkResource(resource schema.GroupVersionResource) error {
	if resource.Version == "" {
		return errors.New("it has no version")
	}
	if slices.ContainsFunc(k.wards, func(w *ward) bool { return w.resource.GroupResource() == resource.GroupResource() }) {
		return errors.New("it is listed twice")
	}
	_, err := k.factory.namespacesFor(resource.GroupResource())
	return cmp.Or(checkResource(resource.GroupResource()), err)
}

// Start runs the keeper until ctx ends, logging failures and retrying. Its only error is for a second call.
// It makes a Keeper a controller-runtime Runnable, which a manager runs on the leader.
func (k *Keeper) Start(ctx context.Context) error {
	if k.started.Swap(true) {
		return errors.New("the keeper has already been started")
	}
	var workers sync.WaitGroup
	for _, w := range k.wards {
		workers.Go(func() { w.run(ctx) })
	}
	workers.Wait()
	return nil
}

// WaitForSweep waits until the caches have synced, and the objects that they missed have their label and are in them.
// Call it before acting on what a cache lacks, such as at the top of Reconcile, or a pod that lost its label while the
// controller was down would be replaced. It returns at once, unless an informer has listed since the last sweep.
//
// It returns the error of an informer that cannot sync, and of a sweep that could not list or in which Ours failed;
// the keeper keeps retrying. It does not wait for an object that three sweeps have failed to patch.
func (k *Keeper) WaitForSweep(ctx context.Context) error {
	for _, w := range k.wards {
		if err := w.waitForSweep(ctx); err != nil {
			return err
		}
	}
	return nil
}

// WaitForMigration waits until a whole sweep of each resource has found nothing of ours without the label. An older
// selector can then go, by [Factory.Drop] or in the next release, provided that no older version of the controller is
// still making objects. If ctx ends first, the error says what is in the way.
func (k *Keeper) WaitForMigration(ctx context.Context) error {
	for _, w := range k.wards {
		select {
		case <-w.migrated:
		case <-ctx.Done():
		}
		if !closed(w.migrated) {
			return w.timedOut(ctx, "the migration")
		}
	}
	return nil
}
