package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-k8s/evenkeel/internal/requeue"
	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/kind"
)

// pass is one call of Apply or Sync.
type pass struct {
	*Applier
	parent         *owner // may be nil
	parentDeleting bool
	cached, wanted []Object
	started        time.Time

	kinds map[reflect.Type]schema.GroupVersionKind // of the Go types that the scheme lacks
	// The namespaces and definitions that have been created, or would have in a dry run. It changes only between kinds.
	made []Ref

	beforeRequest func() // may be nil
}

func (a *Applier) newPass(parent Object, observed, desired []Object) (*pass, error) {
	if a.client == nil {
		return nil, errors.New("apply: the Applier does not come from New")
	}
	p := &pass{Applier: a, cached: observed, wanted: desired, started: a.opts.Clock.Now()}
	if typednil.Is(parent) {
		return p, nil
	}
	ref, err := p.refOf(parent)
	if err == nil && ref.Name == "" {
		err = errors.New("it has no name")
	}
	if err != nil {
		return nil, fmt.Errorf("apply: the parent: %w", err)
	}
	p.parent, p.parentDeleting = &owner{Ref: ref, uid: parent.GetUID()}, parent.GetDeletionTimestamp() != nil
	return p, nil
}

func (p *pass) parentUID() types.UID {
	if p.parent == nil {
		return ""
	}
	return p.parent.uid
}

func (p *pass) refOf(object Object) (Ref, error) {
	ref := Ref{kind.Of(object, p.opts.Scheme).GroupVersionKind(), object.GetNamespace(), object.GetName()}
	if isComplete(ref.Kind) {
		return ref, nil
	}
	if _, ok := object.(runtime.Unstructured); ok || isPartial(object) {
		return ref, errors.New("it lacks its apiVersion or kind")
	}
	// A cache leaves TypeMeta empty, but another object of the type may have it.
	t := reflect.TypeOf(object)
	k, ok := p.kinds[t]
	if !ok {
		for _, other := range slices.Concat(p.wanted, p.cached) {
			if reflect.TypeOf(other) == t && !typednil.Is(other) && !isComplete(k) {
				k = kind.Of(other, nil).GroupVersionKind()
			}
		}
		p.kinds = with(p.kinds, t, k)
	}
	if !isComplete(k) {
		return ref, fmt.Errorf("the kind of a %s is unknown: add the type to Options.Scheme, or set its TypeMeta", t)
	}
	ref.Kind = k
	return ref, nil
}

func isComplete(k schema.GroupVersionKind) bool {
	return k.Version != "" && k.Kind != "" && k.Kind != "PartialObjectMetadata"
}

func (p *pass) sync(ctx context.Context) (Report, error) {
	children, extras := p.pair()
	for _, batch := range byKind(children) {
		p.awaitDefinition(ctx, batch[0].Ref.Kind)
		p.each(batch, func(c *child) { c.run(ctx, c.converge) })
		for _, c := range batch {
			if c.Action == Created && (c.Ref.Kind == crdKind || c.Ref.Kind.GroupKind() == namespaceKind) {
				p.made = append(p.made, c.Ref)
			}
		}
	}
	extras = withoutAliases(extras, children)
	pending := slices.ContainsFunc(children, (*child).isPending) || slices.ContainsFunc(extras, (*child).isPending)
	// An outdated object may still use one of another kind. Its own kind is not held up, or a pool could not shrink.
	var outdated []schema.GroupKind
	for _, c := range children {
		if k := c.Ref.Kind.GroupKind(); c.outdated && !slices.Contains(outdated, k) {
			outdated = append(outdated, k)
		}
	}
	p.each(extras, func(c *child) {
		used := slices.ContainsFunc(outdated, func(k schema.GroupKind) bool { return k != c.Ref.Kind.GroupKind() })
		c.run(ctx, func(ctx context.Context) error { return c.prune(ctx, pending || used) })
	})

	report := Report{Results: make([]Result, 0, len(children)+len(extras))}
	var errs []error
	for _, c := range append(children, extras...) {
		report.Results = append(report.Results, c.Result)
		report.RequeueAfter = requeue.Soonest(report.RequeueAfter, c.RequeueAfter)
		if c.Err != nil {
			errs = append(errs, c.Err)
		}
	}
	return report, errors.Join(errs...)
}

// awaitDefinition gives the server some seconds to serve a kind whose group this pass has defined.
func (p *pass) awaitDefinition(ctx context.Context, k schema.GroupVersionKind) {
	if p.dryRun || !slices.ContainsFunc(p.made, func(made Ref) bool { return made.defines(k) }) {
		return
	}
	// If the time runs out, each child reports the cause.
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := p.client.Mapping(ctx, k)
		return !meta.IsNoMatchError(err), nil
	})
}

// pair returns the desired children, each with its observed object, and the parent's other children.
func (p *pass) pair() (children, extras []*child) {
	children = make([]*child, len(p.wanted))
	byKey := make(map[key]*child, len(p.wanted))
	var byName map[key]*child // for cluster-scoped objects, to which desired may have given a namespace
	for i, desired := range p.wanted {
		c := p.desire(desired)
		if children[i] = c; c.Err != nil {
			continue
		}
		if byKey[c.Ref.key()] != nil {
			c.fail(errors.New("it is desired twice"))
			continue
		}
		byKey[c.Ref.key()] = c
	}
	for _, observed := range p.cached {
		if typednil.Is(observed) {
			continue
		}
		ref, err := p.refOf(observed)
		c := byKey[ref.key()]
		if c == nil && ref.Namespace == "" {
			if byName == nil {
				byName = indexByName(children)
			}
			c = byName[ref.key()]
		}
		switch {
		case err == nil && c != nil:
			if c.desired != nil && (c.current == nil || c.partial) {
				c.observe(observed, ref)
			}
		case p.parent.controls(observed):
			extra := &child{pass: p, Result: Result{Ref: ref}, current: observed, like: observed}
			if byKey[ref.key()], extras = extra, append(extras, extra); err != nil {
				extra.fail(err)
			}
		}
	}
	return children, extras
}

func indexByName(children []*child) map[key]*child {
	index := make(map[key]*child, len(children))
	for _, c := range slices.Backward(children) {
		index[key{kind: c.Ref.Kind.GroupKind(), name: c.Ref.Name}] = c
	}
	return index
}

// byKind groups children by kind, in the order of each kind's first.
func byKind(children []*child) [][]*child {
	var batches [][]*child
	for _, c := range children {
		i := slices.IndexFunc(batches, func(batch []*child) bool { return batch[0].Ref.Kind == c.Ref.Kind })
		if i < 0 {
			i, batches = len(batches), append(batches, nil)
		}
		batches[i] = append(batches[i], c)
	}
	return batches
}

// each calls do for each child. It starts goroutines only at the first request, so a quiet pass has none.
func (p *pass) each(children []*child, do func(*child)) {
	var next atomic.Int64
	work := func() {
		for i := next.Add(1); i <= int64(len(children)); i = next.Add(1) {
			do(children[i-1])
		}
	}
	var workers sync.WaitGroup
	p.beforeRequest = sync.OnceFunc(func() {
		for range min(p.opts.Concurrency-1, len(children)-int(next.Load())) {
			workers.Go(work)
		}
	})
	work()
	workers.Wait()
}
