package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
	"github.com/evenkeel-k8s/evenkeel/merge"
)

// attempts is how often one pass tries to write one object.
const attempts = 5

// child is the work on one object in one pass.
type child struct {
	*pass
	Result
	policy Policy
	merger *merge.Merger

	like     Object // what the caller passed
	desired  Object // with its namespace and owner; nil if the child is not desired
	observed Object // from the cache; may be nil
	current  Object // the latest known state; nil if there is none

	partial  bool // observed has only metadata, or is of another version
	live     bool // current came from the server
	outdated bool // it waits for someone to delete it

	cachedPatch uint64 // the hash of the patch that observed led to
	refused     refusal
}

// desire starts the work on a desired object. Its namespace is a guess until the kind's scope is known.
func (p *pass) desire(desired Object) *child {
	c := &child{pass: p, like: desired}
	if typednil.Is(desired) {
		c.Action, c.Reason, c.Err = Failed, ReasonError, errors.New("apply: a desired object is nil")
		return c
	}
	own, err := withOwnMetadata(desired)
	if own != nil {
		var unknown error
		c.Ref, unknown = p.refOf(own)
		err = cmp.Or(err, unknown)
	}
	if p.parent != nil {
		c.Ref.Namespace = cmp.Or(c.Ref.Namespace, p.parent.Namespace)
	}
	if err == nil && c.Ref.Name == "" {
		err = errors.New("desired has no name; with generateName, a stale cache would make duplicates")
	}
	if err != nil {
		c.fail(err)
		return c
	}
	c.desired = own
	return c
}

func isPartial(object Object) bool {
	_, ok := object.(*metav1.PartialObjectMetadata)
	return ok
}

func (c *child) observe(observed Object, ref Ref) {
	c.observed, c.current, c.Ref.Namespace = observed, observed, ref.Namespace
	c.partial = isPartial(observed) || ref.Kind != c.Ref.Kind
}

// observeNamed is observe for an object that the caller says is the desired one.
func (c *child) observeNamed(observed Object) {
	ref, err := c.refOf(observed)
	if isPartial(observed) && err != nil {
		ref.Kind, err = c.Ref.Kind, nil
	}
	namespace := c.Ref.Namespace
	switch {
	case err != nil:
		c.fail(fmt.Errorf("observed: %w", err))
	case ref.Kind.GroupKind() != c.Ref.Kind.GroupKind() || ref.Name != c.Ref.Name || ref.Namespace != "" && namespace != "" && ref.Namespace != namespace:
		c.fail(fmt.Errorf("observed is another object, %s", ref))
	default:
		c.observe(observed, ref)
	}
}

// run does work, unless the child has failed already, and completes the result.
func (c *child) run(ctx context.Context, work func(context.Context) error) {
	if c.Err != nil {
		return
	}
	if err := work(ctx); err != nil {
		c.fail(err)
	}
	if c.outdated || c.Action == Skipped && (c.desired != nil || c.Reason == ReasonWritesPending) {
		c.unfinished = true
	}
	if current, like, k := c.current, c.like, c.Ref.Kind; current != nil {
		c.object = func() Object { return convert(current, like, k) }
	}
	if c.Action != Unchanged {
		klog.FromContext(ctx).V(4).Info("Applied", "result", c.Result, "dryRun", c.dryRun)
	}
}

func (c *child) fail(err error) {
	if !c.Wrote() {
		c.Action, c.Reason = Failed, ReasonError
	}
	if _, ok := errors.AsType[*OwnerError](err); ok {
		c.Reason = ReasonNotOwned
	} else if _, ok := errors.AsType[*ImmutableError](err); ok {
		c.Reason = ReasonImmutable
	}
	c.Err = fmt.Errorf("apply: %s: %w", c.Ref, err)
}

func (c *child) set(action Action, reason Reason) { c.Action, c.Reason = action, reason }

// isPending reports whether the object is not yet what the other children may count on.
func (c *child) isPending() bool {
	held := c.Action == Skipped && (c.Reason == ReasonContested || c.Reason == ReasonRewritten && c.policy.Strategy != Recreate)
	return c.Err != nil || c.desired != nil && !c.parentDeleting && (held || c.Reason == ReasonTerminating || c.Action == Deleted)
}

// locate settles the object's namespace. An observed object shows the scope without a request.
func (c *child) locate(ctx context.Context) error {
	if c.observed == nil {
		mapping, err := c.request().Mapping(ctx, c.Ref.Kind)
		if meta.IsNoMatchError(err) { // a fake needs no mapping, and a server will say so again
			mapping, err = guessMapping(c.Ref.Kind), nil
		}
		switch {
		case err != nil:
			return err
		case mapping.Scope.Name() == meta.RESTScopeNameRoot:
			c.Ref.Namespace = ""
		case c.Ref.Namespace == "":
			return errors.New("desired has no namespace, and no parent gives one")
		}
	}
	c.desired.SetNamespace(c.Ref.Namespace)
	return nil
}

// request returns the client, for one request.
func (c *child) request() Client {
	if c.beforeRequest != nil {
		c.beforeRequest()
	}
	return c.client
}

func (c *child) dryRunOption() []string {
	if c.dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// doubt is an outcome that may be due to the object not being as we think.
type doubt struct{ cause error }

func (d doubt) Error() string { return d.cause.Error() }

// errUnconfirmed is the doubt before a step that is not taken on a cache's word.
var errUnconfirmed = doubt{errors.New("the object keeps changing")}

// retry calls step until it has no doubt, and reads the object in between.
func (c *child) retry(ctx context.Context, step func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := step(ctx)
		d, ok := errors.AsType[doubt](err)
		if !ok {
			return err
		}
		if attempt == attempts {
			return d.cause
		}
		if err := c.read(ctx, d.cause); err != nil {
			if d.cause == errUnconfirmed.cause { //nolint:errorlint // it is never wrapped
				return err
			}
			return fmt.Errorf("%w; and then: %w", d.cause, err)
		}
	}
}

// read replaces what is known of the object by what the server has. Cause is what raised the doubt.
func (c *child) read(ctx context.Context, cause error) error {
	object, err := c.request().Get(ctx, c.Ref)
	// A client may serve reads from a cache after all. The reply to an empty patch never is.
	missed := apierrors.IsAlreadyExists(cause) && apierrors.IsNotFound(err)
	if missed || apierrors.IsConflict(cause) && err == nil && sameVersion(object, c.current) {
		fresh, failed := c.request().Patch(ctx, c.Ref, []byte("[]"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		if failed == nil && fresh.GetUID() != "" {
			object, err = fresh, nil
		}
	}
	switch {
	case apierrors.IsNotFound(err):
		c.current = nil
	case err != nil:
		return fmt.Errorf("reading it: %w", c.scrub(err))
	default:
		c.current = object
		if c.observed == nil {
			c.remember(func(n *note) { n.hidden = true })
		}
	}
	c.live = true
	return nil
}

// sameVersion reports whether two objects are known to be one state. A fake client gives no versions.
func sameVersion(a, b Object) bool {
	return a != nil && b != nil && a.GetResourceVersion() != "" && a.GetResourceVersion() == b.GetResourceVersion()
}

// plan is a merge of objects that need not have one Go type.
type plan = merge.Result[runtime.Object]
