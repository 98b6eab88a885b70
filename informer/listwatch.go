package informer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// run keeps a reflector running for the source until ctx ends or the source is dropped.
func (s *source) run(ctx context.Context) {
	u := s.union
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	helpers.Go(func() {
		select {
		case <-s.dropped:
			cancel()
		case <-ctx.Done():
		}
	})

	var store cache.ReflectorStore = s
	if u.client.fake {
		store = fakeSource{s}
	}
	reflector := cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: s.list,
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return s.watch(ctx, opts, &helpers)
		},
	}, nil, store, cache.ReflectorOptions{
		Logger:          new(klog.FromContext(ctx)),
		Name:            "evenkeel/informer",
		TypeDescription: u.resource.String(),
		Clock:           impatientClock{ctx: ctx},
	})
	_ = reflectorDelays().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		if err := reflector.ListAndWatchWithContext(ctx); err != nil && ctx.Err() == nil {
			u.onError(ctx, reflector, err)
		}
		return false, nil
	})
}

// fail records a failed request, unless it is of a kind that a reflector gets over by listing again.
func (s *source) fail(ctx context.Context, verb string, err error) error {
	if ctx.Err() != nil || expired(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		return err
	}
	opts := s.filter.narrow(metav1.ListOptions{})
	failure := &Error{
		Resource:  s.union.resource,
		Namespace: s.namespace,
		Selector:  and(opts.LabelSelector, opts.FieldSelector),
		Verb:      verb,
		Err:       err,
	}
	s.locked(func(u *union) { u.health.set(s, failure) })
	return failure
}

func expired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// list returns one page, transformed, so that a long list is never in memory at full size.
func (s *source) list(ctx context.Context, opts metav1.ListOptions) (_ runtime.Object, err error) {
	defer func() {
		if err != nil {
			err = s.fail(ctx, "list", err)
		}
	}()
	if opts.ResourceVersion == "0" {
		opts.ResourceVersion = "" // "0" allows any age, and servers do not page it.
	}
	pinned := opts.Continue == "" && s.needsPin()
	if pinned {
		if opts.ResourceVersion, err = s.union.pin.get(ctx, s); err != nil {
			return nil, err
		}
		opts.ResourceVersionMatch = metav1.ResourceVersionMatchExact
	}
	list, listMeta, err := s.union.client.page(ctx, s.namespace, s.filter.narrow(opts))
	if err != nil {
		if pinned && expired(err) {
			s.union.pin.renew(s.union, version(opts.ResourceVersion))
		}
		return nil, err
	}
	page := &metainternalversion.List{ListMeta: listMeta}
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		obj, err := s.accept(item)
		page.Items = append(page.Items, obj)
		return err
	})
	return page, err
}

// accept checks and transforms an object that the server says matches.
func (s *source) accept(item runtime.Object) (Object, error) {
	obj, ok := item.(Object)
	switch {
	case !ok:
		return nil, fmt.Errorf("got a %T, which has no object metadata", item)
	case s.union.client.fake:
		return obj.DeepCopyObject().(Object), nil // A fake may hand out its own copy.
	case !s.filter.admits(obj):
		return nil, fmt.Errorf("got %s, which does not match: the selector did not reach the server (do controller-runtime's cache options set one too?)",
			cache.MetaObjectToName(obj))
	}
	if err := checkVersion(obj.GetResourceVersion()); err != nil {
		return nil, err
	}
	return s.union.prepare(obj)
}

func checkVersion(v string) error {
	if _, err := resourceversion.CompareResourceVersion(v, v); err != nil {
		return fmt.Errorf("the server's versions cannot be put in order: %w", err)
	}
	return nil
}

// prepare transforms an object, and keeps what the union tells objects and versions apart by.
func (u *union) prepare(obj Object) (Object, error) {
	name, uid, resourceVersion := cache.MetaObjectToName(obj), obj.GetUID(), obj.GetResourceVersion()
	result, err := u.transform(obj)
	if err != nil {
		return nil, fmt.Errorf("transforming %s: %w", name, err)
	}
	obj, ok := result.(Object)
	if !ok || isNil(obj) || cache.MetaObjectToName(obj) != name {
		return nil, fmt.Errorf("transforming %s: the result, a %T, is not an object of that name", name, result)
	}
	if obj.GetUID() != uid || obj.GetResourceVersion() != resourceVersion {
		obj.SetUID(uid)
		obj.SetResourceVersion(resourceVersion)
	}
	return obj, nil
}

// watch starts a watch whose events are transformed, and whose failures are recorded.
func (s *source) watch(ctx context.Context, opts metav1.ListOptions, helpers *sync.WaitGroup) (watch.Interface, error) {
	streamed := opts.SendInitialEvents != nil
	if streamed && (s.union.client.fake || s.needsPin()) {
		return nil, errors.New("this list cannot be streamed") // The reflector lists instead.
	}
	// The server ends a watch at its timeout. One that outlives it has stalled on the way.
	watchCtx, cancel := context.WithTimeout(ctx, time.Duration(*opts.TimeoutSeconds)*time.Second+time.Minute)
	inner, err := s.union.client.watch(watchCtx, s.namespace, s.filter.narrow(opts))
	if err != nil {
		cancel()
		// After other failures of a streamed list the reflector tries a plain one, whose outcome is what counts.
		if !streamed || utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err) {
			err = s.fail(ctx, "watch", err)
		}
		return nil, err
	}
	s.locked(func(u *union) {
		s.watched = true
		u.health.set(s, nil)
	})

	events := make(chan watch.Event, 64)
	outer := watch.NewProxyWatcher(events)
	helpers.Go(func() {
		defer close(events)
		defer cancel()
		defer inner.Stop()
		if err := s.relay(watchCtx, inner, events, outer.StopChan()); err != nil {
			_ = s.fail(ctx, "watch", err)
			// An error event makes the reflector list again, where a clean end would resume after what was lost.
			status := metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			if cause := apierrors.APIStatus(nil); errors.As(err, &cause) {
				status = cause.Status()
			}
			select {
			case events <- watch.Event{Type: watch.Error, Object: &status}:
			case <-outer.StopChan():
			}
		}
	})
	return outer, nil
}

// relay passes events on until the watch ends or stop is closed.
func (s *source) relay(ctx context.Context, from watch.Interface, to chan<- watch.Event, stop <-chan struct{}) error {
	for start, first := time.Now(), true; ; first = false {
		var event watch.Event
		var open bool
		select {
		case event, open = <-from.ResultChan():
		case <-ctx.Done():
			return nil //nolint:nilerr // The reflector resumes a stalled watch, and otherwise is stopping too.
		case <-stop:
			return nil
		}
		var err error
		switch {
		case !open && first && time.Since(start) < time.Second:
			return errHungUp // This is how client-go reports a connection that timed out or was cut.
		case !open:
			return nil
		case event.Type == watch.Error:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Added || event.Type == watch.Modified:
			if event.Object, err = s.accept(event.Object); err != nil {
				return err
			}
		}
		select {
		case to <- event:
		case <-stop:
			return nil
		}
	}
}
