package apply

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// withoutAliases drops the extras that are desired after all, as an object that two groups serve can be.
func withoutAliases(extras, children []*child) []*child {
	if len(extras) == 0 {
		return nil
	}
	desired := sets.New[types.UID]()
	for _, c := range children {
		if c.current != nil && c.current.GetUID() != "" {
			desired.Insert(c.current.GetUID())
		}
	}
	return slices.DeleteFunc(extras, func(c *child) bool { return desired.Has(c.current.GetUID()) })
}

// prune deletes a child that is not desired, unless writes are pending.
func (c *child) prune(ctx context.Context, pending bool) (err error) {
	if c.policy, err = c.policyOf(c.Ref.Kind.GroupKind(), c.like); err != nil {
		return err
	}
	c.merger = c.mergers.base
	c.remember(func(n *note) { *n = note{} })
	uid := c.current.GetUID()
	return c.retry(ctx, func(ctx context.Context) error {
		switch {
		case c.current == nil || c.current.GetUID() != uid:
			c.set(Unchanged, ReasonGone)
		case !c.parent.controls(c.current):
			c.set(Skipped, ReasonNotOwned)
		case c.current.GetDeletionTimestamp() != nil:
			c.awaitDeletion(Skipped, ReasonTerminating)
		case !c.merger.HasRecord(c.current):
			c.set(Skipped, ReasonNoRecord)
		case c.policy.protects(c.Ref.Kind.GroupKind()):
			c.set(Skipped, ReasonProtected)
		case pending:
			c.set(Skipped, ReasonWritesPending)
		default:
			if err := c.delete(ctx, metav1.DeletePropagationBackground); err != nil {
				return err
			}
			if c.set(Deleted, ReasonNotDesired); len(c.current.GetFinalizers()) > 0 {
				c.awaitDeletion(Deleted, ReasonNotDesired)
			}
			c.current = nil
		}
		return nil
	})
}

// delete deletes the object if it is still as we know it.
func (c *child) delete(ctx context.Context, propagation metav1.DeletionPropagation) error {
	conditions := &metav1.Preconditions{}
	if uid := c.current.GetUID(); uid != "" {
		conditions.UID = &uid
	}
	if version := c.current.GetResourceVersion(); version != "" {
		conditions.ResourceVersion = &version
	}
	err := c.request().Delete(ctx, c.Ref, metav1.DeleteOptions{Preconditions: conditions, PropagationPolicy: &propagation, DryRun: c.dryRunOption()})
	if err == nil {
		return nil
	}
	err = fmt.Errorf("deleting it: %w", c.scrub(err))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return doubt{err}
	}
	return err
}
