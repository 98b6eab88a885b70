package apply

import (
	"context"
	"fmt"
	"hash/maphash"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// withoutPatch deals with an object that differs from desired, under OnDelete or Recreate.
func (c *child) withoutPatch(ctx context.Context, p plan) error {
	recreating := c.policy.Strategy == Recreate
	if recreating && !c.live {
		return errUnconfirmed
	}
	asGoodAsNew := c.isAsGoodAsNew(ctx, p)
	switch {
	case asGoodAsNew && !c.live:
		return errUnconfirmed
	case recreating && !asGoodAsNew:
		return c.recreate(ctx, p, ReasonDiffers)
	}
	adopting, _ := c.checkOwner()
	claim, err := c.takeOver(ctx, p)
	switch {
	case err != nil:
		return err
	case asGoodAsNew:
		before := c.current
		if !c.dryRun {
			err = c.learn(ctx, before.(*unstructured.Unstructured), p)
		}
		c.Changes, c.diff = nil, nil
		if c.set(Recorded, ReasonRewritten); adopting {
			c.set(Updated, ReasonAdopted)
		} else if !c.dryRun && !claim.Changed() && sameVersion(before, c.current) {
			c.Action = Unchanged
		}
	case claim.Changed():
		c.describe(claim)
		c.set(outcomeOf(claim, adopting))
		c.outdated = true
	default:
		c.set(Skipped, ReasonOnDelete)
		c.outdated = true
	}
	return err
}

// isSubstantial reports whether a change is to more than the object's owner.
func isSubstantial(change merge.Change) bool {
	if entries, ok := change.New.(map[string]any); ok && change.Old == nil && len(entries) == 1 {
		return entries[ParentLabel] == nil && entries[parentAnnotation] == nil
	}
	return !isWithin(change.Path, "metadata.ownerReferences") && !strings.HasPrefix(change.Path, `metadata.labels["`+ParentLabel) &&
		!strings.HasPrefix(change.Path, `metadata.annotations["`+parentAnnotation)
}

// isAsGoodAsNew reports whether a new object would differ from desired just as this one does. That is so when a webhook
// rewrites our values and the record does not know: another tool made the object, or we died before we could learn.
// The server shows a new object only in a dry run under another name.
func (c *child) isAsGoodAsNew(ctx context.Context, p plan) bool {
	recordOf := func(object runtime.Object) string { return object.(Object).GetAnnotations()[c.annotation] }
	if p.Record() == merge.RecordFound && recordOf(p.Object()) != recordOf(c.current) {
		return false // desired has changed
	}
	changes := slices.DeleteFunc(slices.Clone(p.Changes()), not(isSubstantial))
	hash := maphash.String(c.memory.seed, fmt.Sprint(changes))
	if c.policy.Strategy == OnDelete && c.memory.recall(c.Ref.key()).waiting == hash {
		return false
	}
	_, body, err := c.replacement()
	if err != nil {
		return false
	}
	body.SetName("")
	body.SetGenerateName("probe-")
	probe, err := c.post(ctx, body, []string{metav1.DryRunAll})
	if err == nil && probe.GetUID() != "" && c.explains(probe, changes) {
		return true
	}
	c.remember(func(n *note) { n.waiting = hash })
	return false
}

// explains reports whether the server's version of desired has, for each change, the value that the change would replace.
func (c *child) explains(probe *unstructured.Unstructured, changes []merge.Change) bool {
	probe.SetName(c.Ref.Name)
	learned, err := merge.Learn[runtime.Object](c.merger, probe, c.desired)
	current := convert(c.current, probe, c.Ref.Kind).(*unstructured.Unstructured)
	return err == nil && !slices.ContainsFunc(changes, func(change merge.Change) bool {
		if top := topField(change); isMasked(change) && !reflect.DeepEqual(probe.Object[top], current.Object[top]) {
			return true
		}
		return !slices.ContainsFunc(learned.Rewritten(), func(r merge.Change) bool { return r.Path == change.Path && reflect.DeepEqual(r.Old, change.Old) })
	})
}

func isMasked(change merge.Change) bool {
	return strings.Contains(fmt.Sprint(change.Old), shape.Hidden)
}

func topField(change merge.Change) string {
	if steps, err := shape.Parse(change.Path); err == nil && len(steps) > 0 {
		return steps[0].Field
	}
	return ""
}

// takeOver gives the object its owner and a record, if it lacks either, by writing no more of p than its metadata.
// Only then may it be deleted. It returns the plan that it carried out.
func (c *child) takeOver(ctx context.Context, p plan) (plan, error) {
	if adopting, _ := c.checkOwner(); !adopting && p.Record() == merge.RecordFound {
		return plan{}, nil
	}
	var rules []merge.Rule
	for _, change := range p.Changes() {
		if top := topField(change); top != "metadata" {
			rules = append(rules, merge.Rule{Path: string(shape.AppendField(nil, top)), Ignore: true})
		}
	}
	m, err := c.merger.With(slices.CompactFunc(rules, func(a, b merge.Rule) bool { return a.Path == b.Path })...)
	if err != nil {
		return plan{}, err
	}
	claim, err := merge.Plan[runtime.Object](m, c.current, c.desired)
	if err != nil || !claim.Changed() {
		return claim, err
	}
	stored, err := c.send(ctx, claim, claim.Patch())
	if c.refused = (refusal{}); err == nil && !c.dryRun { // the patch of p, if refused, will be again
		c.current = stored
	}
	return claim, err
}
