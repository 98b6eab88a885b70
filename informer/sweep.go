package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"
)

// arrivalTimeout bounds the wait for labelled objects to reach the caches. One that has been deleted since, or that
// a field selector keeps out, never does.
const arrivalTimeout = 5 * time.Second

// WaitForSweep waits until the objects that were out of sight at the start have their label, and are in the factory's
// caches. Call it before acting on what a cache lacks, such as at the top of Reconcile, or a pod that lost its label
// while the controller was down would be replaced. Once it has succeeded it returns at once.
//
// It returns the error of a sweep that could not list, or in which Ours failed; the keeper keeps retrying. It does not
// wait for an object that three sweeps have failed to patch.
func (k *Keeper) WaitForSweep(ctx context.Context) error {
	for !closed(k.swept) {
		if err, _ := k.failures(); err != nil && !passing(err) {
			return err
		}
		select {
		case <-k.swept:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return k.timedOut(ctx, "the first sweep")
		}
	}
	return nil
}

// WaitForMigration waits until a whole sweep has found nothing of ours without the label. An older selector can then
// go, by [Factory.Drop] or in the next release, provided that no older version of the controller is still making
// objects. If ctx ends first, the error says what is in the way.
func (k *Keeper) WaitForMigration(ctx context.Context) error {
	select {
	case <-k.migrated:
	case <-ctx.Done():
	}
	if !closed(k.migrated) {
		return k.timedOut(ctx, "the migration")
	}
	return nil
}

func (k *Keeper) failures() (searchErr, patchErr error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.searchErr, k.patchErr
}

func (k *Keeper) timedOut(ctx context.Context, what string) error {
	searchErr, patchErr := k.failures()
	return errors.Join(fmt.Errorf("waiting for %s of %s: %w", what, k.label, context.Cause(ctx)), searchErr, patchErr)
}

func (k *Keeper) sweepRepeatedly(ctx context.Context) {
	const firstRetry = 100 * time.Millisecond
	for retry, searches := firstRetry, 0; ; {
		strays, searchErr := k.search(ctx)
		var patchErr error
		if searchErr == nil {
			searches++
			patchErr = k.restoreAll(ctx, strays, searches >= patience)
		}
		if ctx.Err() != nil {
			return
		}
		k.mu.Lock()
		k.searchErr, k.patchErr = searchErr, patchErr
		k.mu.Unlock()

		err, delay := cmp.Or(searchErr, patchErr), k.opts.SweepInterval
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Sweep failed", "label", k.label)
		} else if len(strays) == 0 && !closed(k.migrated) {
			klog.FromContext(ctx).Info("All our objects have the label, so no older selector is needed", "label", k.label)
			close(k.migrated)
		}
		if err == nil && closed(k.migrated) {
			retry = firstRetry
		} else {
			delay = min(retry, delay)
			retry = 2 * delay
			if !closed(k.swept) { // Reconcilers are waiting.
				retry = min(retry, 30*time.Second)
			}
		}
		if !sleep(ctx, delay) {
			return
		}
	}
}

// search lists all that lacks the label, and returns what is ours. It patches nothing, since at the keeper's pace the
// list's continue token would expire.
func (k *Keeper) search(ctx context.Context) ([]stray, error) {
	var strays []stray
	opts := metav1.ListOptions{LabelSelector: k.label.key + "!=" + k.label.value, Limit: pageSize}
	for _, resource := range k.opts.Resources {
		namespaces, err := k.factory.namespacesFor(resource.GroupResource())
		if err != nil {
			return nil, err
		}
		for _, namespace := range namespaces {
			pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
				list, err := k.client.Resource(resource).Namespace(namespace).List(ctx, opts)
				if err != nil {
					return nil, &Error{Resource: resource.GroupResource(), Namespace: namespace, Selector: opts.LabelSelector, Verb: "list", Err: err}
				}
				return list, nil
			})
			pages.PageBufferSize = 1
			err := pages.EachListItem(ctx, opts, func(item runtime.Object) error {
				obj := item.(*metav1.PartialObjectMetadata)
				ours, err := k.opts.Ours(ctx, obj)
				if err != nil {
					return fmt.Errorf("cannot tell whether %s %s is ours: %w", resource.GroupResource(), cache.MetaObjectToName(obj), err)
				}
				if ours {
					strays = append(strays, stray{resource, cache.MetaObjectToName(obj)})
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return strays, nil
}

// restoreAll labels strays, first those that are out of sight, after which it lets WaitForSweep return: if they all
// have the label, or if lastChance is set.
func (k *Keeper) restoreAll(ctx context.Context, strays []stray, lastChance bool) error {
	var first error
	failed := 0
	restore := func(s stray) bool {
		err := k.restore(ctx, s)
		if err != nil {
			first, failed = cmp.Or(first, err), failed+1
		}
		return err == nil
	}

	if !closed(k.swept) && len(strays) > 0 {
		// Until the caches have synced, all would seem to be out of sight.
		poll(ctx, arrivalTimeout, func() bool {
			return !slices.ContainsFunc(k.opts.Resources, func(r schema.GroupVersionResource) bool { return !k.factory.synced(r.GroupResource()) })
		})
	}
	var arriving, inSight []stray
	for _, s := range strays {
		if k.inSight(s) {
			inSight = append(inSight, s)
		} else if restore(s) {
			arriving = append(arriving, s)
		}
	}
	if !closed(k.swept) && (failed == 0 || lastChance) {
		poll(ctx, arrivalTimeout, func() bool {
			// An informer that is made later starts from the present.
			arriving = slices.DeleteFunc(arriving, func(s stray) bool {
				return k.inSight(s) || len(k.factory.informersOf(s.resource.GroupResource())) == 0
			})
			return len(arriving) == 0
		})
		if ctx.Err() == nil {
			close(k.swept)
		}
	}
	for _, s := range inSight {
		restore(s)
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d objects could not be labelled, such as: %w", failed, len(strays), first)
	}
	return nil
}

func (k *Keeper) inSight(s stray) bool {
	return k.factory.cached(s.resource.GroupResource(), s.name) != nil
}
