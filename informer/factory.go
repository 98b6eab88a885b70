package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// Options configure a [Factory]. Default or Resources must be set.
type Options struct {
	// Default filters the resources that have no entry in Resources. If it is nil, asking for one is an error.
	Default []Filter
	// Resources holds filters for single resources. They replace Default whole, namespaces included.
	Resources map[schema.GroupResource][]Filter

	// Transform is applied once to each object as it arrives. The default is Compact(CompactOptions{}). It must return
	// an object of the same type and name; the UID and resourceVersion are kept whatever it does. Filters see the
	// object before it.
	Transform cache.TransformFunc
	// Resync is how often handlers get an update of each object whether or not it changed. The default is never.
	Resync time.Duration
}

// A Factory makes filtered informers and shares them: see [For], [ForDynamic], [ForMetadata] and
// [Factory.NewInformerFunc]. It is safe for concurrent use. The zero value is not valid.
type Factory struct {
	transform cache.TransformFunc
	resync    time.Duration
	running   sync.WaitGroup

	// mu guards all that follows. Its slices are replaced or appended to, never changed in place.
	mu sync.Mutex
	// filters has the default, if there is one, under the zero key.
	filters map[schema.GroupResource][]*Filter
	// byKey holds the *Informer[T] of each informer that the factory runs.
	byKey map[informerKey]any
	// informers has those too that a controller-runtime cache runs.
	informers []*shared
	// waiting are the informers that Run has yet to start.
	waiting []*shared
	// wards are those of the running keepers.
	wards map[schema.GroupResource][]*ward
	// ctx is that of Run, or nil before it.
	ctx context.Context
}

var errStopped = errors.New("the factory has stopped")

// NewFactory checks opts and returns a factory. It makes no request.
func NewFactory(opts Options) (*Factory, error) {
	if opts.Resync < 0 {
		return nil, fmt.Errorf("Options.Resync: %v is negative", opts.Resync)
	}
	f := &Factory{
		transform: opts.Transform,
		resync:    opts.Resync,
		filters:   map[schema.GroupResource][]*Filter{},
		wards:     map[schema.GroupResource][]*ward{},
		byKey:     map[informerKey]any{},
	}
	if f.transform == nil {
		f.transform = Compact(CompactOptions{})
	}
	var err error
	if opts.Default != nil || len(opts.Resources) == 0 {
		if f.filters[schema.GroupResource{}], err = checkFilters(opts.Default); err != nil {
			return nil, fmt.Errorf("Options.Default: %w", err)
		}
	}
	for resource, filters := range opts.Resources {
		if err := checkResource(resource); err != nil {
			return nil, fmt.Errorf("Options.Resources: %w", err)
		}
		if f.filters[resource], err = checkFilters(filters); err != nil {
			return nil, fmt.Errorf("Options.Resources[%s]: %w", resource, err)
		}
	}
	return f, nil
}

// checkResource catches a kind or an API version in the place of a resource, whose filter would never be used.
func checkResource(resource schema.GroupResource) error {
	if name := resource.String(); resource.Resource == "" || name != strings.ToLower(name) || strings.Contains(name, "/") || resource.Group == "v1" {
		return fmt.Errorf("%q is not a resource: use the lower-case plural and the group without a version, as in RBAC rules", resource)
	}
	return nil
}

// filtersFor returns a resource's filters. The caller holds mu, as for the next three methods.
func (f *Factory) filtersFor(resource schema.GroupResource) ([]*Filter, error) {
	for _, key := range []schema.GroupResource{resource, {}} {
		if filters, ok := f.filters[key]; ok {
			return filters, nil
		}
	}
	return nil, errors.New("it has no filter: set Options.Default, or give it an entry in Options.Resources")
}

// newShared returns an informer, which is invalid if err is not nil or the resource has no filter that fits it.
func (f *Factory) newShared(resource schema.GroupResource, c client, resync time.Duration, indexers cache.Indexers, err error) *shared {
	var filters []*Filter
	if err == nil {
		filters, err = f.filtersFor(resource)
	}
	if err == nil && c.clusterScoped {
		filters, err = withoutNamespaces(filters)
	}
	u := newUnion(resource, c, filters)
	u.transform = f.transform
	u.wards = func() []*ward { return f.wardsOf(resource) }
	s := newShared(u, resync, indexers)
	if err != nil {
		s.invalid = fmt.Errorf("informer of %s: %w", resource, err)
	}
	return s
}

func (f *Factory) stopped() bool { return f.ctx != nil && f.ctx.Err() != nil }

func (f *Factory) start(s *shared) {
	if ctx := f.ctx; ctx != nil {
		f.running.Go(func() { s.RunWithContext(ctx) })
	} else {
		f.waiting = append(f.waiting, s)
	}
}

// adopt returns an informer that someone else will run, and keeps track of it until it stops.
func (f *Factory) adopt(resource schema.GroupResource, c client, resync time.Duration, indexers cache.Indexers, err error) *shared {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.newShared(resource, c, resync, indexers, err)
	f.informers = append(f.informers, s)
	s.onStop = func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.informers = without(f.informers, s)
	}
	return s
}

// without returns a copy of list that lacks item.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(other T) bool { return other == item })
}

// Run runs the factory's informers, those asked for later too, until ctx ends. It returns when all their goroutines
// have, handlers included. Its only error is for a second call.
func (f *Factory) Run(ctx context.Context) error {
	f.mu.Lock()
	if f.ctx != nil {
		f.mu.Unlock()
		return errors.New("the factory has already been run")
	}
	f.ctx = ctx
	for _, s := range f.waiting {
		f.start(s)
	}
	f.waiting = nil
	f.mu.Unlock()

	<-ctx.Done()
	f.snapshot() // Once the lock has been free since ctx ended, nothing more is started.
	f.running.Wait()
	return nil
}

func (f *Factory) snapshot() (informers []*shared, stopped bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.informers, f.stopped()
}

// WaitForSync waits until each informer asked for so far has listed and is watching.
//
// Where client-go would wait for ever, it returns an [*Error] for each request that is failing: the verb is
// forbidden, the kind does not exist, the server rejects the selector or cannot be reached. The informers keep
// retrying, so a later call may succeed. It waits out an overloaded or starting server; if ctx ends first, the error
// names the resources that have not synced, with the last answers.
func (f *Factory) WaitForSync(ctx context.Context) error {
	return f.waitFor(ctx, func() []*shared {
		informers, _ := f.snapshot()
		return slices.Clone(informers)
	})
}

// waitFor is WaitForSync for some of the informers. It changes the slices that current returns.
func (f *Factory) waitFor(ctx context.Context, current func() []*shared) error {
	for {
		_, stopped := f.snapshot()
		informers := slices.DeleteFunc(current(), (*shared).HasSynced)
		if len(informers) == 0 {
			return nil
		}
		var failures []error
		for _, s := range informers {
			failures = append(failures, s.failures()...)
		}
		if slices.ContainsFunc(failures, func(err error) bool { return !passing(err) }) {
			return join(failures)
		}
		cause := context.Cause(ctx)
		if cause == nil && stopped {
			cause = errStopped
		}
		if cause != nil {
			for _, s := range informers {
				failures = append(failures, fmt.Errorf("%s has not synced: %w", s.union.resource, cause))
			}
			return join(failures)
		}
		select {
		case <-informers[0].HasSyncedChecker().Done():
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
}

// Check returns an [*Error] for each watch or read that has failed and not yet recovered, so that a cache may be
// stale, and nil if there is none. It makes no request. It fits controller-runtime's AddReadyzCheck, and ignores
// its argument.
func (f *Factory) Check(*http.Request) error {
	informers, stopped := f.snapshot()
	if stopped {
		return errStopped
	}
	var failures []error
	for _, s := range informers {
		failures = append(failures, s.failures()...)
	}
	return join(failures)
}

// Drop removes the filters with this label selector, from running informers too, as at the end of a migration: see
// [Keeper.WaitForMigration]. The objects that only they matched leave, and the others stay listed throughout. It
// changes nothing, and fails, if no filter has the selector or if a resource would be left with no filter.
func (f *Factory) Drop(selector labels.Selector) error {
	if selector == nil || selector.String() == "" {
		return errors.New("cannot drop an empty selector")
	}
	matches := func(filter *Filter) bool { return filter.Labels.String() == selector.String() }

	f.mu.Lock()
	remaining := map[schema.GroupResource][]*Filter{}
	for resource, filters := range f.filters {
		if !slices.ContainsFunc(filters, matches) {
			continue
		}
		if remaining[resource] = slices.DeleteFunc(slices.Clone(filters), matches); len(remaining[resource]) == 0 {
			f.mu.Unlock()
			return fmt.Errorf("cannot drop %q: it is the only filter of %s", selector, cmp.Or(resource.String(), "Options.Default"))
		}
	}
	maps.Copy(f.filters, remaining)
	informers := f.informers
	f.mu.Unlock()

	if len(remaining) == 0 {
		return fmt.Errorf("cannot drop %q: no filter has that selector", selector)
	}
	for _, s := range informers {
		s.union.drop(matches)
	}
	return nil
}
