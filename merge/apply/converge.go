package apply

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/internal/requeue"
	"github.com/evenkeel-k8s/evenkeel/merge"
)

// terminatingWait is when to look again at an object that is being deleted, should the cache not show it go.
const terminatingWait = 5 * time.Second

// converge makes the object what desired says.
func (c *child) converge(ctx context.Context) (err error) {
	if c.policy, err = c.policyOf(c.Ref.Kind.GroupKind(), c.like); err != nil {
		return err
	}
	if err = c.locate(ctx); err != nil {
		return err
	}
	if c.parent != nil {
		if err = c.parent.claim(c.desired); err != nil {
			return err
		}
	}
	return c.retry(ctx, c.step)
}

// step decides by what is known of the object, and makes at most one change.
func (c *child) step(ctx context.Context) error {
	if c.current == nil {
		return c.stepMissing(ctx)
	}
	adopting, err := c.checkOwner()
	if err != nil {
		return c.confirmed(err)
	}
	if c.partial && !c.live {
		return errUnconfirmed
	}
	p, err := c.plan(ctx, c.current)
	if err != nil {
		return c.confirmed(err)
	}
	c.describe(p)
	switch {
	case c.current.GetDeletionTimestamp() != nil && !slices.ContainsFunc(p.Changes(), removesFinalizer):
		c.awaitDeletion(Skipped, ReasonTerminating)
	case !p.Changed():
		c.settle()
	case adopting && c.parentDeleting:
		c.set(Skipped, ReasonParentDeleting)
	default:
		return c.change(ctx, p, adopting)
	}
	return nil
}

func (c *child) stepMissing(ctx context.Context) error {
	switch {
	case c.parentDeleting:
		c.set(Skipped, ReasonParentDeleting)
		return nil
	case !c.live && c.memory.recall(c.Ref.key()).hidden:
		return errUnconfirmed
	}
	p, err := c.plan(ctx, nil)
	if err != nil {
		return err
	}
	c.describe(p)
	return c.create(ctx, p)
}

// confirmed returns err if the server's own copy of the object gave rise to it.
func (c *child) confirmed(err error) error {
	if !c.live {
		return errUnconfirmed
	}
	return err
}

// plan merges desired into current, which may be nil. Unless the outcome is plainly quiet, the schema must be recent.
func (c *child) plan(ctx context.Context, current Object) (plan, error) {
	source := c.mergers.of(c.Ref.Kind)
	m := source.merger()
	p, err := c.planWith(m, current)
	if err != nil || p.Changed() || slices.ContainsFunc(p.Rewritten(), isPruned) {
		if source.refresh(ctx, c.opts.Clock.Now().Add(-schemaAge)); source.merger() != m {
			p, err = c.planWith(source.merger(), current)
		}
	}
	if slices.ContainsFunc(p.Rewritten(), isPruned) && source.canChange() {
		c.RequeueAfter = prunedWait
	}
	return p, err
}

func (c *child) planWith(m *merge.Merger, current Object) (plan, error) {
	if err := c.use(m); err != nil {
		return plan{}, err
	}
	return merge.Plan[runtime.Object](c.merger, current, c.desired)
}

func (c *child) use(m *merge.Merger) (err error) {
	if len(c.policy.Rules) > 0 {
		m, err = m.With(c.policy.Rules...)
	}
	c.merger = m
	return err
}

func isPruned(rewrite merge.Change) bool { return rewrite.Old == nil }

func (c *child) describe(p plan) {
	c.Changes, c.Rewritten, c.diff = p.Changes(), p.Rewritten(), nil
	if len(c.Changes) > 0 {
		c.diff = p.Diff
	}
}

func removesFinalizer(change merge.Change) bool {
	return change.New == nil && isWithin(change.Path, "metadata.finalizers")
}

// isWithin reports whether path is outer, or leads through it.
func isWithin(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func (c *child) awaitDeletion(action Action, reason Reason) {
	c.set(action, reason)
	c.unfinished = true
	c.RequeueAfter = requeue.Soonest(c.RequeueAfter, terminatingWait)
}

// settle reports an object that needs no write.
func (c *child) settle() {
	if r := &c.refused; r.err != nil && isUnanswered(r.err) && !sameVersion(r.object, c.current) {
		// Our patch arrived, and its reply was lost.
		c.describe(r.plan)
		c.set(outcomeOf(r.plan, false))
		return
	}
	c.set(Unchanged, ReasonUpToDate)
	c.Changes, c.diff = nil, nil
	if len(c.Rewritten) > 0 {
		c.Reason = ReasonRewritten
	}
	if c.live {
		c.noteMisleading()
	}
}

func outcomeOf(p plan, adopting bool) (Action, Reason) {
	switch {
	case adopting:
		return Updated, ReasonAdopted
	case p.RecordOnly():
		return Recorded, ReasonRecordOutdated
	default:
		return Updated, ReasonDiffers
	}
}

// change carries out a plan for an object that exists, by the policy's strategy.
func (c *child) change(ctx context.Context, p plan, adopting bool) error {
	patch := p.Patch()
	if held, err := c.holdBack(patch); held || err != nil {
		return err
	}
	terminating := c.current.GetDeletionTimestamp() != nil
	if strategy := c.policy.Strategy; (strategy == OnDelete || strategy == Recreate) && !terminating && slices.ContainsFunc(p.Changes(), isSubstantial) {
		return c.withoutPatch(ctx, p)
	}
	refused := c.unspokenRefusal(p)
	if c.refused.isOf(patch) { // and yet the object is as the patch assumed
		refused = c.refused.err
	}
	if refused == nil {
		return c.update(ctx, p, patch, adopting)
	}
	err := c.explain(p, refused)
	if _, ok := errors.AsType[*ImmutableError](err); ok && c.policy.Strategy == RecreateIfImmutable && !terminating {
		return c.recreate(ctx, p, ReasonImmutable)
	}
	return c.confirmed(err)
}
