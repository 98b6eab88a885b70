package informer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// shared is client-go's informer with a union in the place of the server. It overrides the methods whose effect
// belongs in the union, and wraps handlers.
type shared struct {
	cache.SharedIndexInformer
	union *union
	// invalid is the reason why the informer can never sync, if there is one.
	invalid error
	// onStop, unless nil, is called when the informer has stopped.
	onStop func()

	// mu guards started, and until that is set the union's transform and onError.
	mu      sync.Mutex
	started bool
}

func newShared(u *union, resync time.Duration, indexers cache.Indexers) *shared {
	s := &shared{union: u}
	s.SharedIndexInformer = cache.NewSharedIndexInformerWithOptions(
		unstreamed{&cache.ListWatch{
			ListWithContextFunc: s.list,
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
				return watch.NewProxyWatcher(u.events), nil // It never ends, so there is never a second list.
			},
		}},
		nil, // Deletes are of another type than the objects.
		cache.SharedIndexInformerOptions{ResyncPeriod: resync, Indexers: indexers, ObjectDescription: u.resource.String()},
	)
	return s
}

// unstreamed makes a reflector list first and then watch.
type unstreamed struct{ *cache.ListWatch }

func (unstreamed) IsWatchListSemanticsUnSupported() bool { return true }

// list waits for all sources, and returns the state from which the union's events go on.
func (s *shared) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	u, list := s.union, &metainternalversion.List{}
	ready := u.ready
	if s.invalid != nil {
		ready = nil
	}
	select {
	case <-ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, e := range u.entriesIn(metav1.NamespaceAll) {
		list.Items = append(list.Items, e.object)
	}
	list.ResourceVersion, u.publishing = string(u.position()), true
	return list, nil
}

func (s *shared) Run(stop <-chan struct{}) { s.RunWithContext(wait.ContextForChannel(stop)) }

func (s *shared) RunWithContext(ctx context.Context) {
	if err := s.beforeStart(func() { s.started, s.union.stopped = true, ctx.Done() }); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "An informer runs only once", "resource", s.union.resource)
		return
	}
	if s.invalid != nil {
		utilruntime.HandleErrorWithContext(ctx, s.invalid, "The informer will never sync")
	}
	if s.onStop != nil {
		defer s.onStop()
	}
	u := s.union
	u.mu.Lock()
	sources := slices.Collect(u.allSources())
	u.mu.Unlock()

	var workers sync.WaitGroup
	defer workers.Wait()
	for _, source := range sources {
		workers.Go(func() { source.run(ctx) })
	}
	workers.Go(func() { u.settle(ctx) })
	s.SharedIndexInformer.RunWithContext(ctx)
}

func (s *shared) beforeStart(change func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.started {
		return errors.New("informer has already started")
	}
	change()
	return nil
}

// failures returns what keeps the informer from being current.
func (s *shared) failures() []error {
	if s.invalid != nil {
		return []error{s.invalid}
	}
	return s.union.health.get()
}

// SetTransform replaces the factory's transform. Nil keeps it: controller-runtime passes that when it has none.
func (s *shared) SetTransform(transform cache.TransformFunc) error {
	return s.beforeStart(func() {
		if transform != nil {
			s.union.transform = transform
		}
	})
}

func (s *shared) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	if handler == nil {
		return s.SetWatchErrorHandlerWithContext(nil)
	}
	return s.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) })
}

func (s *shared) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	if handler == nil {
		handler = cache.DefaultWatchErrorHandler
	}
	return s.beforeStart(func() { s.union.onError = handler })
}

// LastSyncResourceVersion returns the version that all watches have reached.
func (s *shared) LastSyncResourceVersion() string {
	s.union.mu.Lock()
	defer s.union.mu.Unlock()
	return string(s.union.position())
}

func (s *shared) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return s.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

func (s *shared) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return s.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

func (s *shared) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if handler == nil {
		return nil, errors.New("the event handler is nil")
	}
	if typed, ok := handler.(leaveHandler); ok && s.union.client.example != nil {
		if err := typed.accepts(s.union.client.example); err != nil {
			return nil, err
		}
	}
	return s.SharedIndexInformer.AddEventHandlerWithOptions(dispatcher{handler}, opts)
}
