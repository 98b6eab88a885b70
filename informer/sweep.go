package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	// informerTimeout bounds the wait for an informer to be made. A manager starts a keeper and its controllers at once.
	informerTimeout = time.Second
	// arrivalTimeout bounds the waits for a cache: to sync, and to get the objects just labelled. One that has been
	// deleted since, or that a field selector keeps out, never arrives.
	arrivalTimeout = 5 * time.Second
	// The delay before a sweep is repeated doubles, up to the sweep interval, or while reconcilers may be waiting
	// for it up to urgentRetry.
	firstRetry  = 100 * time.Millisecond
	urgentRetry = 30 * time.Second
)

// noteGap records that an informer has listed. What lost its label before that may never have been in the cache.
func (w *ward) noteGap() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gaps++
	signal(w.wake)
}

func (w *ward) progress() (gaps, covered int, searchErr error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.gaps, w.covered, w.searchErr
}

func (w *ward) waitForSweep(ctx context.Context) error {
	if err := w.keeper.factory.waitFor(ctx, w.informers); err != nil {
		return err
	}
	gaps, _, _ := w.progress() // Later ones are left out, or the wait might never end.
	for {
		switch _, covered, err := w.progress(); {
		case covered >= gaps:
			return nil
		case err != nil && !passing(err):
			return err
		case !sleep(ctx, pollInterval):
			return w.timedOut(ctx, "a sweep")
		}
	}
}

func (w *ward) timedOut(ctx context.Context, what string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	waiting := fmt.Errorf("waiting for %s of %s without %s: %w", what, w.resource.GroupResource(), w.keeper.label, context.Cause(ctx))
	return errors.Join(waiting, w.searchErr, w.patchErr)
}

func (w *ward) sweepRepeatedly(ctx context.Context) {
	poll(ctx, informerTimeout, func() bool { return len(w.informers()) > 0 })
	for retry, failures := firstRetry, 0; ; {
		found, searchErr, patchErr := w.sweep(ctx, failures+1 >= patience)
		if ctx.Err() != nil {
			return
		}
		err := cmp.Or(searchErr, patchErr)
		switch {
		case err != nil:
			utilruntime.HandleErrorWithContext(ctx, err, "Sweep failed", "label", w.keeper.label)
		case found == 0 && !closed(w.migrated):
			klog.FromContext(ctx).Info("All our objects have the label, so no older selector is needed",
				"resource", w.resource.GroupResource(), "label", w.keeper.label)
			close(w.migrated)
		}
		w.mu.Lock()
		w.searchErr, w.patchErr = searchErr, patchErr
		if patchErr != nil {
			failures++
		} else if err == nil {
			failures = 0
			clear(w.failed) // Of objects that have gone.
		}
		delay := w.keeper.opts.SweepInterval
		if w.covered < w.gaps {
			delay = min(delay, urgentRetry)
		}
		w.mu.Unlock()

		if err == nil && closed(w.migrated) {
			retry = firstRetry
		} else {
			delay = min(delay, retry)
			retry = 2 * delay
		}
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-time.After(delay):
		}
	}
}

// sweep labels what is ours. It takes first the objects that are out of sight, after which it lets WaitForSweep
// return: if they all have the label, or if lastChance is set.
func (w *ward) sweep(ctx context.Context, lastChance bool) (found int, searchErr, patchErr error) {
	factory, resource := w.keeper.factory, w.resource.GroupResource()
	poll(ctx, arrivalTimeout, func() bool { return factory.synced(resource) }) // Or the sweep would have to be repeated.
	select {
	case <-w.wake:
	default:
	}
	gaps, covered, _ := w.progress()
	strays, err := w.search(ctx)
	if err != nil {
		return 0, err, nil
	}
	w.mu.Lock()
	w.searchErr = nil
	w.mu.Unlock()

	failed := 0
	restore := func(name cache.ObjectName) bool {
		err := w.restore(ctx, name)
		if err != nil {
			patchErr, failed = cmp.Or(patchErr, err), failed+1
		}
		return err == nil
	}
	inSight := func(name cache.ObjectName) bool { return factory.cached(resource, name) != nil }
	var arriving, listed []cache.ObjectName
	for _, name := range strays {
		if inSight(name) {
			listed = append(listed, name)
		} else if restore(name) {
			arriving = append(arriving, name)
		}
	}
	if covered < gaps && (failed == 0 || lastChance) {
		poll(ctx, arrivalTimeout, func() bool {
			arriving = slices.DeleteFunc(arriving, inSight)
			return len(arriving) == 0 || len(w.informers()) == 0
		})
		w.mu.Lock()
		if ctx.Err() == nil {
			w.covered = gaps
		}
		w.mu.Unlock()
	}
	for _, name := range listed {
		// A migration can take many minutes, so it gives way to a sweep that reconcilers are waiting for.
		if restore(name); len(w.wake) > 0 || ctx.Err() != nil {
			break
		}
	}
	if failed > 0 {
		patchErr = fmt.Errorf("%d of %d objects could not be labelled, such as: %w", failed, len(strays), patchErr)
	}
	return len(strays), nil, patchErr
}

// search lists all that lacks the label, and returns what is ours. It patches nothing, since at the keeper's pace the
// list's continue token would expire.
func (w *ward) search(ctx context.Context) (strays []cache.ObjectName, err error) {
	k := w.keeper
	namespaces := k.opts.Namespaces
	if namespaces == nil {
		if namespaces, err = k.factory.namespacesFor(w.resource.GroupResource()); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(w.informers(), func(s *shared) bool { return s.union.client.clusterScoped }) {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		err := w.wanted(ctx, namespace, metav1.ListOptions{LabelSelector: k.label.key + "!=" + k.label.value}, func(obj Object) error {
			strays = append(strays, cache.MetaObjectToName(obj))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return strays, nil
}
