package apply

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/kind"
)

const (
	// schemaAge is how old a schema may be for a write, or for letting a pruned field stand.
	schemaAge = 10 * time.Second
	// prunedWait is when to look whether a pruned field has been added to its CRD. It is also the longest wait
	// between attempts to get a schema.
	prunedWait = 5 * time.Minute
)

// mergers holds a Merger for each kind, with the kind's schema.
type mergers struct {
	client     Client
	clock      clock.PassiveClock
	annotation string
	opts       merge.Options
	base       *merge.Merger // with no schemas but the options'

	mu      sync.RWMutex // guards the rest
	given   []merge.Schema
	sources map[schema.GroupVersionKind]*source
}

func newMergers(client Client, annotation string, opts Options) (*mergers, error) {
	o := opts.Merge
	o.Rules, o.Schemas = slices.Clone(o.Rules), slices.Clone(o.Schemas)
	o.AdoptAnnotations, o.AdoptManagers = slices.Clone(o.AdoptAnnotations), slices.Clone(o.AdoptManagers)
	base, err := merge.New(annotation, o)
	return &mergers{
		client: client, clock: opts.Clock, annotation: annotation, opts: o, base: base,
		given: slices.Clone(o.Schemas), sources: map[schema.GroupVersionKind]*source{},
	}, err
}

func (m *mergers) with(s merge.Schema) *merge.Merger {
	opts := m.opts
	opts.Schemas = []merge.Schema{s}
	merger, _ := merge.New(m.annotation, opts) // the same arguments made base
	return merger
}

// give adds a schema that takes the place of the cluster's.
func (m *mergers) give(s merge.Schema) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.given = append(slices.DeleteFunc(m.given, func(old merge.Schema) bool { return !slices.ContainsFunc(old.Kinds(), not(s.Has)) }), s)
	for _, k := range s.Kinds() {
		delete(m.sources, k)
	}
}

func not[T any](f func(T) bool) func(T) bool { return func(v T) bool { return !f(v) } }

func (m *mergers) of(k schema.GroupVersionKind) *source {
	m.mu.RLock()
	s := m.sources[k]
	m.mu.RUnlock()
	if s != nil {
		return s
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sources[k] == nil {
		s = &source{mergers: m, kind: k, fixed: kind.FromGroupVersionKind(k).IsBuiltin(), turn: newTurn()}
		s.current.Store(m.base)
		for _, given := range m.given {
			if given.Has(k) {
				s.fixed = true
				s.current.Store(m.with(given))
			}
		}
		m.sources[k] = s
	}
	return m.sources[k]
}

// source holds the Merger of one kind.
type source struct {
	*mergers
	kind    schema.GroupVersionKind
	fixed   bool // the cluster is not asked
	current atomic.Pointer[merge.Merger]

	turn    turn          // guards the rest
	fetched time.Time     // when the last attempt began
	wait    time.Duration // before the next attempt, if the last one failed
}

func (s *source) merger() *merge.Merger { return s.current.Load() }

// canChange reports whether the cluster has given a schema, and so may give another.
func (s *source) canChange() bool { return !s.fixed && s.merger() != s.base }

// refresh asks the cluster for the schema, unless it was asked after this time. If that fails, the last schema serves,
// or else the guess.
func (s *source) refresh(ctx context.Context, after time.Time) {
	if s.fixed || s.turn.lock(ctx) != nil {
		return
	}
	defer s.turn.unlock()
	now := s.clock.Now()
	if s.wait > 0 && now.Sub(s.fetched) < s.wait || s.wait == 0 && !s.fetched.Before(after) {
		return
	}
	found, err := s.client.Schema(ctx, s.kind)
	switch {
	case err == nil && found.Has(s.kind):
		s.current.Store(s.with(found))
		s.wait = 0
	case ctx.Err() != nil:
		return
	case apierrors.IsForbidden(err):
		s.wait = prunedWait
	default: // a new CRD is published within moments
		s.wait = min(2*s.wait+100*time.Millisecond, prunedWait)
	}
	if s.fetched = now; err != nil {
		klog.FromContext(ctx).V(1).Info("Cannot get a schema", "kind", s.kind, "err", err, "retryAfter", s.wait)
	}
}
