package apply

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// body returns what to send in order to create an object that nobody else holds.
func (c *child) body(object runtime.Object) (*unstructured.Unstructured, error) {
	u, err := toUnstructured(object, c.Ref.Kind)
	delete(u.Object, "status") // a Go type always has one
	return u, err
}

func (c *child) post(ctx context.Context, body *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	return c.request().Create(ctx, body, metav1.CreateOptions{DryRun: dryRun, FieldManager: c.opts.FieldManager})
}

func (c *child) create(ctx context.Context, p plan) error {
	body, err := c.body(p.Object())
	if err != nil {
		return err
	}
	if n := c.memory.recall(c.Ref.key()); n.replicasOf == c.parentUID() {
		keepReplicas(body, n.replicas)
	}
	stored, err := c.post(ctx, body, c.dryRunOption())
	switch {
	case apierrors.IsAlreadyExists(err):
		return doubt{err}
	case c.dryRun && (apierrors.IsNotFound(err) || meta.IsNoMatchError(err)) && slices.ContainsFunc(c.made, c.needs):
		stored = body
	case err != nil:
		return fmt.Errorf("creating it: %w", c.scrub(err))
	}
	c.set(Created, ReasonMissing)
	c.remember(func(n *note) { n.replicas = nil })
	return c.learn(ctx, stored, p)
}

// needs reports whether the object cannot exist without this namespace or definition.
func (c *child) needs(other Ref) bool {
	return other.defines(c.Ref.Kind) || other.Kind.GroupKind() == namespaceKind && other.Name == c.Ref.Namespace
}

// refusal is a patch that failed, other than by a conflict. If a fresh read leads to the same one, the fault is real.
type refusal struct {
	object Object
	plan   plan
	patch  []byte
	err    error
}

func (r *refusal) isOf(patch []byte) bool { return r.err != nil && bytes.Equal(r.patch, patch) }

// isUnanswered reports whether a request that failed may yet have been carried out.
func isUnanswered(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return !ok || status.ErrStatus.Code >= 500
}

// send sends a plan's patch.
func (c *child) send(ctx context.Context, p plan, patch []byte) (*unstructured.Unstructured, error) {
	stored, err := c.request().Patch(ctx, c.Ref, patch, metav1.PatchOptions{DryRun: c.dryRunOption(), FieldManager: c.opts.FieldManager})
	if err == nil {
		return stored, nil
	}
	failure := c.patchError(err)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return nil, doubt{failure}
	case ctx.Err() == nil && (apierrors.IsInvalid(err) || isUnanswered(err) || len(immutableCauses(err)) > 0):
		// An operation that does not apply is Invalid on a server, and a plain error on a fake.
		c.refused = refusal{c.current, p, patch, err}
		return nil, doubt{failure}
	default:
		return nil, failure
	}
}

func (c *child) patchError(err error) error { return fmt.Errorf("patching it: %w", c.scrub(err)) }

func (c *child) update(ctx context.Context, p plan, patch []byte, adopting bool) error {
	before := c.current
	stored, err := c.send(ctx, p, patch)
	if err != nil {
		return err
	}
	c.set(outcomeOf(p, adopting))
	if before.GetDeletionTimestamp() != nil { // without our finalizer it may be gone, and the reply is then no guide
		c.current = stored
		c.awaitDeletion(c.Action, ReasonTerminating)
		return nil
	}
	c.noteWrite(before, patch)
	err = c.learn(ctx, stored, p)
	idle := !c.dryRun && sameVersion(before, stored)
	if idle && len(c.Rewritten) == 0 { // the cache hid what was there all along
		c.refused, c.live, c.Rivals = refusal{}, true, nil
		c.remember(func(n *note) { n.fight = fight{} })
		c.settle()
		return err
	}
	// Operators restart things on Updated, which a write that the server undid does not deserve.
	mayBeUndone := len(c.Rewritten) > 0 || slices.ContainsFunc(c.Changes, func(change merge.Change) bool { return change.New == nil })
	if idle || len(c.Changes) > 0 && mayBeUndone && c.differOnlyInRecord(before, c.current) {
		if c.set(Recorded, ReasonRewritten); len(c.Rewritten) == 0 {
			c.Reason = ReasonRecordOutdated // a default has come back
		} else if idle && sameVersion(stored, c.current) {
			c.Action = Unchanged
		}
		c.Changes, c.Rivals, c.diff = nil, nil, nil
	}
	return err
}

func (c *child) differOnlyInRecord(before, after Object) bool {
	substance := func(object Object) map[string]any {
		u, err := toUnstructured(convert(object, before, c.Ref.Kind).DeepCopyObject(), c.Ref.Kind)
		if err != nil {
			return nil
		}
		for _, field := range [][]string{{"annotations", c.annotation}, {"resourceVersion"}, {"generation"}, {"managedFields"}} {
			unstructured.RemoveNestedField(u.Object, append([]string{"metadata"}, field...)...)
		}
		if len(u.GetAnnotations()) == 0 {
			u.SetAnnotations(nil)
		}
		return u.Object
	}
	old := substance(before)
	return old != nil && reflect.DeepEqual(old, substance(after))
}

// learn takes in the server's reply to the write of a plan. Where that differs from desired, writing again would only
// bring the difference back, so it goes into the record.
func (c *child) learn(ctx context.Context, stored *unstructured.Unstructured, p plan) error {
	if c.dryRun && stored.GetUID() == "" { // no server saw it
		c.current = p.Object().(Object)
		return nil
	}
	c.current = stored
	learned, err := merge.Learn[runtime.Object](c.merger, stored, c.desired)
	if err == nil && slices.ContainsFunc(learned.Rewritten(), isPruned) {
		// What is learned of a pruned field holds for one schema, which must be the one that pruned it.
		source := c.mergers.of(c.Ref.Kind)
		source.refresh(ctx, c.started)
		if err = c.use(source.merger()); err == nil {
			learned, err = merge.Learn[runtime.Object](c.merger, stored, c.desired)
		}
		if source.canChange() {
			c.RequeueAfter = prunedWait
		}
	}
	if err != nil {
		return fmt.Errorf("reading the reply: %w", err)
	}
	if c.Rewritten = learned.Rewritten(); c.dryRun {
		return nil
	}
	if learned.Changed() {
		if err := c.replaceRecord(ctx, stored, learned.Object().(Object)); err != nil {
			return fmt.Errorf("recording what the server rewrites: %w", c.scrub(err))
		}
	}
	if len(c.Rewritten) > 0 || learned.Record() != merge.RecordFound {
		if again, err := merge.Plan[runtime.Object](c.merger, c.current, c.desired); err == nil && again.Changed() {
			c.noteFutile(again.Patch())
		}
	}
	return nil
}

// replaceRecord is guarded by the old record, not by the resourceVersion: the object's own controller is likely to
// have written its status by now, and what was learned holds all the same.
func (c *child) replaceRecord(ctx context.Context, from, to Object) error {
	path := "/metadata/annotations/" + strings.ReplaceAll(c.annotation, "/", "~1")
	patch, _ := json.Marshal([]map[string]string{ // strings always can be
		{"op": "test", "path": path, "value": from.GetAnnotations()[c.annotation]},
		{"op": "replace", "path": path, "value": to.GetAnnotations()[c.annotation]},
	})
	stored, err := c.request().Patch(ctx, c.Ref, patch, metav1.PatchOptions{FieldManager: c.opts.FieldManager})
	if err == nil {
		c.current = stored
	}
	return err
}
