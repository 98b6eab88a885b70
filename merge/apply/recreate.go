package apply

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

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
	fresh, body, err := c.replacement()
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
	if _, err := c.takeOver(ctx, p); err != nil {
		return err
	}
	c.remember(func(n *note) { n.replicas, n.replicasOf = replicas, c.parentUID() }) // a later pass may have to finish this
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

// replacement returns the plan of a create, and what to send for it.
func (c *child) replacement() (plan, *unstructured.Unstructured, error) {
	fresh, err := merge.Plan[runtime.Object](c.merger, nil, c.desired)
	if err != nil {
		return fresh, nil, err
	}
	body, err := c.body(fresh.Object())
	return fresh, body, err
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
	if body.GroupVersionKind().GroupKind() != serviceKind {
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
