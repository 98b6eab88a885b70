package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// takeOver gives the object its owner and a record, if it lacks either, by writing no more of p than its metadata.
// Only then may it be deleted.
func (c *child) takeOver(ctx context.Context, p plan) error {
	if adopting, _ := c.checkOwner(); !adopting && p.Record() == merge.RecordFound {
		return nil
	}
	var rules []merge.Rule
	for _, change := range p.Changes() {
		if steps, err := shape.Parse(change.Path); err == nil && steps[0].Field != "metadata" {
			rules = append(rules, merge.Rule{Path: string(shape.AppendField(nil, steps[0].Field)), Ignore: true})
		}
	}
	m, err := c.merger.With(slices.CompactFunc(rules, func(a, b merge.Rule) bool { return a.Path == b.Path })...)
	if err != nil {
		return err
	}
	claim, err := merge.Plan[runtime.Object](m, c.current, c.desired)
	if err != nil || !claim.Changed() {
		return err
	}
	stored, err := c.send(ctx, claim, claim.Patch())
	if c.refused = (refusal{}); err == nil && !c.dryRun { // the patch of p, if refused, will be again
		c.current = stored
	}
	return err
}

// recreate replaces the object, which p would have patched.
func (c *child) recreate(ctx context.Context, p plan, reason Reason) error {
	if c.parentDeleting {
		c.set(Skipped, ReasonParentDeleting)
		return nil
	}
	if !c.live { // a cache that drops a field would have us do this on every pass
		return errUnconfirmed
	}
	old := c.current.(*unstructured.Unstructured)
	fresh, err := merge.Plan[runtime.Object](c.merger, nil, c.desired)
	if err != nil {
		return err
	}
	body, err := c.body(fresh.Object())
	if err != nil {
		return err
	}
	var replicas *int64
	if count, found, _ := unstructured.NestedInt64(old.Object, "spec", "replicas"); found {
		replicas = &count
	}
	keepReplicas(body, replicas)
	if err := c.validate(ctx, withoutHeldPorts(body, old)); err != nil {
		return fmt.Errorf("not recreating it, since its replacement is refused: %w", c.scrub(err))
	}
	if err := c.takeOver(ctx, p); err != nil {
		return err
	}
	c.remember(func(n *note) { n.replicas = replicas }) // a later pass may have to finish this
	propagation := cmp.Or(c.policy.Propagation, metav1.DeletePropagationBackground)
	if err := c.delete(ctx, propagation); err != nil {
		return err
	}
	c.noteWrite(old, p.Patch())
	c.set(Deleted, reason)
	stored := body
	if c.current = nil; !c.dryRun {
		stored, err = c.post(ctx, body, nil)
	}
	lingers := len(old.GetFinalizers()) > 0 || propagation != metav1.DeletePropagationBackground
	switch {
	case apierrors.IsAlreadyExists(err) || c.dryRun && lingers:
		c.awaitDeletion(Deleted, reason)
		return nil
	case err != nil:
		return fmt.Errorf("creating its replacement: %w", c.scrub(err))
	}
	c.Action = Recreated
	c.remember(func(n *note) { n.replicas = nil })
	return c.learn(ctx, stored, fresh)
}

// validate asks whether the server would create an object, were its name free. That is the last thing it checks.
func (c *child) validate(ctx context.Context, body *unstructured.Unstructured) error {
	if _, err := c.post(ctx, body, []string{metav1.DryRunAll}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// keepReplicas carries over a count that desired leaves to an autoscaler, and that would otherwise become 1.
func keepReplicas(body *unstructured.Unstructured, replicas *int64) {
	if spec, ok := body.Object["spec"].(map[string]any); ok && replicas != nil && spec["replicas"] == nil {
		spec["replicas"] = *replicas
	}
}

// withoutHeldPorts returns a Service less the node ports that the old one holds, for which a dry run would refuse it.
func withoutHeldPorts(body, old *unstructured.Unstructured) *unstructured.Unstructured {
	if body.GroupVersionKind().GroupKind() != (schema.GroupKind{Kind: "Service"}) {
		return body
	}
	held := map[int64]bool{}
	eachNodePort(old, func(port int64, _ func()) { held[port] = true })
	body = body.DeepCopy()
	eachNodePort(body, func(port int64, remove func()) {
		if held[port] {
			remove()
		}
	})
	return body
}

func eachNodePort(service *unstructured.Unstructured, visit func(port int64, remove func())) {
	in := func(holder any, field string) {
		fields, _ := holder.(map[string]any)
		if port, ok := fields[field].(int64); ok {
			visit(port, func() { delete(fields, field) })
		}
	}
	spec, _ := service.Object["spec"].(map[string]any)
	in(spec, "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		in(port, "nodePort")
	}
}
