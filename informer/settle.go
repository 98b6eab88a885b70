package informer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Reads are lists, even of one object. A list needs no verb that the informer lacks, the watch cache serves it, and
// unlike a 404 it says at which version the object was missing.
const (
	// A round of reads waits for a lull in the doubts. The lull that it asks for doubles while rounds follow closely.
	shortestGather = 20 * time.Millisecond
	longestGather  = time.Second
	// recheck is the wait before another read, after one that failed or found a label about to be put back.
	recheck = 2 * time.Second

	// fewDoubts is the most that are read by name without trying a scan of their namespace, or of all.
	fewDoubts = 10
	pageSize  = 500
	// A request costs one token, and one more for each objectsPerToken that it returns.
	objectsPerToken = 50
	tokensPerSecond = 50
)

var errScanTooLong = errors.New("reading by name is cheaper")

// batch is a set of doubts, copied so that they can be read without the union's lock.
type batch map[cache.ObjectName]doubt

// finding is what a read says about a name.
type finding struct {
	// object is nil if there is none. It has not been transformed.
	object Object
	// filter is one that the object matches, or nil.
	filter *Filter
}

// A settler reads the objects that are in doubt.
type settler struct {
	*union
	limiter *rate.Limiter
}

func (u *union) settle(ctx context.Context) {
	s := settler{u, rate.NewLimiter(tokensPerSecond, tokensPerSecond)}
	gather := shortestGather
	var retry <-chan time.Time
	for {
		idleSince := time.Now()
		select {
		case <-ctx.Done():
			return
		case <-u.doubted:
		case <-retry:
		}
		if time.Since(idleSince) > gather {
			gather = shortestGather
		}
		if !u.client.fake {
			s.gather(ctx, gather)
		}
		gather = min(2*gather, longestGather)

		if due := s.due(); len(due) > 0 {
			err := s.round(ctx, due)
			if ctx.Err() != nil {
				return
			}
			if u.health.set(nil, err); err != nil {
				utilruntime.HandleErrorWithContext(ctx, err, "Cannot tell whether objects have left or gone, so they stay listed")
			}
		}

		u.mu.Lock()
		if retry = time.After(recheck); len(u.doubts) == 0 {
			retry, u.doubts = nil, map[cache.ObjectName]*doubt{} // A new map, to free the room that a burst took.
			u.health.set(nil, nil)
		}
		u.mu.Unlock()
	}
}

// gather waits until no doubt has come for a while, or longestGather has passed.
func (s settler) gather(ctx context.Context, quiet time.Duration) {
	for left := longestGather; left > 0 && sleep(ctx, min(quiet, left)); left -= quiet {
		select {
		case <-s.doubted:
		default:
			return
		}
	}
}

// due returns the doubts to read now, and puts off their next read.
func (s settler) due() batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	due, now := batch{}, time.Now()
	for name, d := range s.doubts {
		if !d.notBefore.After(now) {
			d.notBefore = now.Add(recheck)
			due[name] = *d
		}
	}
	return due
}

// round settles doubts in the cheapest of three ways: by a scan of all namespaces, of each, or by name.
// It returns the last failure.
func (s settler) round(ctx context.Context, due batch) (failure error) {
	s.mu.Lock()
	filters, watchesAll := s.filters, len(s.sources[metav1.NamespaceAll]) > 0
	s.mu.Unlock()

	if s.client.fake {
		for name, d := range due {
			failure = errors.Join(failure, s.conclude(ctx, name, d.at, finding{d.current, matchLocally(filters, d.current)}))
		}
		return failure
	}
	byNamespace := map[string]batch{}
	for name, d := range due {
		if byNamespace[name.Namespace] == nil {
			byNamespace[name.Namespace] = batch{}
		}
		byNamespace[name.Namespace][name] = d
	}
	if watchesAll && len(byNamespace) > fewDoubts {
		if err := s.read(ctx, filters, metav1.NamespaceAll, "", due); !errors.Is(err, errScanTooLong) {
			return err
		}
	}
	for namespace, doubts := range byNamespace {
		err := errScanTooLong
		if len(doubts) > fewDoubts {
			err = s.read(ctx, filters, namespace, "", doubts)
		}
		if errors.Is(err, errScanTooLong) {
			for name, d := range doubts {
				if err = s.read(ctx, filters, namespace, byName(name.Name), batch{name: d}); err != nil {
					failure = err
				}
			}
		} else if err != nil {
			failure = err
		}
	}
	return failure
}

func byName(name string) string { return fields.OneTermEqualSelector(nameField, name).String() }

// read settles doubts by one snapshot of the objects in a namespace that match a field selector.
func (s settler) read(ctx context.Context, filters []*Filter, namespace, selector string, doubts batch) error {
	var newest version
	for _, d := range doubts {
		newest = later(newest, d.at)
	}
	findings := map[cache.ObjectName]finding{}
	opts := metav1.ListOptions{
		FieldSelector:        selector,
		ResourceVersion:      string(newest),
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}
	budget := len(doubts) + pageSize/objectsPerToken
	if selector != "" {
		budget = unlimited
	}
	at, err := s.scan(ctx, namespace, opts, budget, func(name cache.ObjectName, obj Object) {
		if _, ok := doubts[name]; ok {
			findings[name] = finding{object: obj}
		}
	})
	if apierrors.IsNotFound(err) { // The resource itself has been removed.
		at, err = newest, nil
	}

	// Only the server can apply a field selector, so it is asked about the same snapshot again.
	opts.ResourceVersion, opts.ResourceVersionMatch = string(at), metav1.ResourceVersionMatchExact
	for _, filter := range filters {
		undecided := func(f finding) bool { return f.object != nil && f.filter == nil && filter.admits(f.object) }
		match := func(name cache.ObjectName, _ Object) {
			if f := findings[name]; undecided(f) {
				findings[name] = finding{f.object, filter}
			}
		}
		if filter.Fields.Empty() {
			for name := range findings {
				match(name, nil)
			}
		} else if err == nil && slices.ContainsFunc(slices.Collect(maps.Values(findings)), undecided) {
			_, err = s.scan(ctx, namespace, filter.narrow(opts), unlimited, match)
		}
	}
	if err == nil {
		for name := range doubts {
			if failure := s.conclude(ctx, name, at, findings[name]); failure != nil {
				err = failure
			}
		}
	}
	if err != nil {
		return requestError(s.resource, "list", namespace, opts, err)
	}
	return nil
}

const unlimited = 1 << 30

// scan visits a list page by page, and returns its version. It gives up as soon as it is clear that the whole would
// cost more than budget tokens.
func (s settler) scan(ctx context.Context, namespace string, opts metav1.ListOptions, budget int, visit func(cache.ObjectName, Object)) (version, error) {
	for opts.Limit = pageSize; ; {
		if err := s.limiter.Wait(ctx); err != nil {
			return "", err
		}
		list, page, err := s.client.page(ctx, namespace, opts)
		if err != nil {
			return "", err
		}
		err = eachObject(list, func(obj Object) error {
			visit(cache.MetaObjectToName(obj), obj)
			return nil
		})
		tokens := min(meta.LenList(list)/objectsPerToken, tokensPerSecond)
		s.limiter.ReserveN(time.Now(), tokens) // The next request waits for them.
		if err != nil || page.Continue == "" {
			return version(page.ResourceVersion), err
		}
		budget -= 1 + tokens
		if rest := page.RemainingItemCount; budget <= 0 || rest != nil && *rest/objectsPerToken > int64(budget) {
			return "", errScanTooLong
		}
		opts.Continue, opts.ResourceVersion, opts.ResourceVersionMatch = page.Continue, "", ""
	}
}

// conclude acts on a finding that was true at a version, unless something newer has been learnt meanwhile.
func (s settler) conclude(ctx context.Context, name cache.ObjectName, at version, f finding) (err error) {
	current := f.object
	claimed := current != nil && f.filter == nil && slices.ContainsFunc(s.wards(), func(w *ward) bool { return w.claim(ctx, current) })
	if current != nil {
		if s.client.fake {
			current = current.DeepCopyObject().(Object) // The doubt keeps it, and the transform may change it.
		}
		if current, err = s.prepare(current); err != nil {
			return err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	d, e := s.doubts[name], s.entry(name)
	if d == nil || at.before(d.at) || at.before(e.known) {
		return nil
	}
	if f.filter == nil {
		if current != nil && current.GetUID() != e.object.GetUID() {
			current = nil // A namesake: the listed object is gone.
		}
		if current == nil || !claimed {
			s.unlist(name, d, at, current)
		}
		return nil
	}
	for _, holder := range s.covering(name.Namespace) {
		if holder.filter == f.filter || s.client.fake {
			s.list(name, current, at, holder)
			// If the holder has listed since, without the object, it will never speak of it.
			if at.before(holder.listed) {
				s.raise(name, &doubt{at: holder.listed})
			}
		}
	}
	return nil
}
