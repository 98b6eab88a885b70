package informer

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
)

// streamTimeout is how long a streamed list may be silent. Some proxies and servers never mark its end.
const streamTimeout = 10 * time.Second

// A reflector answers these errors with a plain list.
var (
	errNotStreamed = errors.New("this list cannot be streamed")
	errEndless     = errors.New("the streamed list has no end")
)

// watch starts a watch whose events are transformed, and whose failures are recorded.
func (s *source) watch(ctx context.Context, opts metav1.ListOptions, helpers *sync.WaitGroup) (watch.Interface, error) {
	r := &relay{source: s, streaming: opts.SendInitialEvents != nil, events: make(chan watch.Event, 64)}
	if r.streaming && (s.union.client.fake || s.needsPin() || !s.mayList(ctx)) {
		return nil, errNotStreamed
	}
	// The server ends a watch at its timeout. One that outlives it has stalled on the way.
	watchCtx, cancel := context.WithTimeout(ctx, time.Duration(*opts.TimeoutSeconds)*time.Second+time.Minute)
	inner, err := s.union.client.watch(watchCtx, s.namespace, s.filter.narrow(opts))
	if err != nil {
		cancel()
		return nil, r.failed(ctx, err)
	}
	if !r.streaming {
		r.established()
	}

	outer := watch.NewProxyWatcher(r.events)
	helpers.Go(func() {
		defer close(r.events)
		defer cancel()
		defer inner.Stop()
		if err := r.run(watchCtx, inner, outer.StopChan()); err != nil {
			_ = r.failed(ctx, err)
			// An error event makes the reflector list again, where a clean end would resume after what was lost.
			status := metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			if cause := apierrors.APIStatus(nil); errors.As(err, &cause) {
				status = cause.Status()
			}
			select {
			case r.events <- watch.Event{Type: watch.Error, Object: &status}:
			case <-outer.StopChan():
			}
		}
	})
	return outer, nil
}

// mayList tries the verb list, which a streamed list does not use. A cache without it would look synced, and then be
// unable to settle a delete.
func (s *source) mayList(ctx context.Context) bool {
	if s.untried {
		_, _, err := s.union.client.page(ctx, s.namespace, metav1.ListOptions{FieldSelector: byName("none"), ResourceVersion: "0", Limit: 1})
		s.untried = err != nil
	}
	return !s.untried
}

// A relay passes on the events of one watch.
type relay struct {
	*source
	events chan watch.Event
	// streaming is set while the events are those of a streamed list.
	streaming bool
}

func (r *relay) established() {
	r.streaming = false
	r.locked(func(u *union) {
		r.watched = true
		u.health.set(r.source, nil)
	})
}

// failed records err, unless the reflector will try a plain list next, whose outcome is what counts.
func (r *relay) failed(ctx context.Context, err error) error {
	if r.streaming && !utilnet.IsConnectionRefused(err) && !apierrors.IsTooManyRequests(err) {
		return err
	}
	return r.fail(ctx, "watch", err)
}

// run returns when the watch ends or stop is closed.
func (r *relay) run(ctx context.Context, from watch.Interface, stop <-chan struct{}) error {
	var silence <-chan time.Time
	if r.streaming {
		silence = time.After(streamTimeout)
	}
	for start, count, counted := time.Now(), 0, 0; ; {
		var event watch.Event
		var open bool
		select {
		case event, open = <-from.ResultChan():
		case <-silence:
			if count == counted {
				return errEndless
			}
			counted, silence = count, time.After(streamTimeout)
			continue
		case <-ctx.Done():
			return nil // The reflector resumes a stalled watch, and otherwise is stopping too.
		case <-stop:
			return nil
		}
		var err error
		switch {
		case !open && count == 0 && time.Since(start) < time.Second:
			return errHungUp // This is how client-go reports a connection that timed out or was cut.
		case !open:
			return nil
		case event.Type == watch.Error:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Added || event.Type == watch.Modified:
			if event.Object, err = r.accept(event.Object); err != nil {
				return err
			}
		case event.Type == watch.Bookmark && r.streaming:
			if mark, ok := event.Object.(Object); ok && mark.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" {
				silence = nil
				r.established()
			}
		}
		if event.Type == watch.Added || !r.streaming { // Other events do not bring the list's end closer.
			count++
		}
		select {
		case r.events <- event:
		case <-stop:
			return nil
		}
	}
}
