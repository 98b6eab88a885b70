package audit

import (
	"fmt"
	"slices"
	"strings"
)

const (
	narrowTarget = "Narrow the target's selector, which means recreating it, or take the label off the other pods."
	ambiguous    = "Each stops scaling, with the reason AmbiguousSelector."
)

// checkAutoscalers finds those that count other workloads' pods. An autoscaler names one target, but finds its pods
// by the target's selector.
func (w *world) checkAutoscalers(g *group) {
	hpas, vpas := g.users[roleHPA], g.users[roleVPA]
	w.reportStrays(draft{
		rule: HPAForeignPods, severity: Warning, group: g, subjects: hpas,
		message:     "The selector that {subjects} takes from its target also matches the pods of {others}.",
		consequence: "Their usage and number go into the replica count, and one without resource requests stops scaling on utilization.",
		fix:         narrowTarget,
	}, findStrays(g, w.claimants(hpas, HPAForeignPods), nil))

	found := findStrays(g, w.claimants(vpas, VPAForeignPods), nil)
	d := draft{
		rule: VPAForeignPods, severity: Warning, group: g, subjects: vpas,
		message:     "The selector that {subjects} takes from its target also matches the pods of {others}.",
		consequence: "Their usage goes into the recommendation.",
		fix:         narrowTarget,
	}
	if extra := extraContainers(found); len(extra) > 0 {
		d.severity = Error
		d.consequence = fmt.Sprintf("It recommends resources for containers that its target does not have: %s.", strings.Join(extra, ", "))
	}
	w.reportStrays(d, found)
}

// extraContainers returns the first few names of containers that only the foreign pods have.
func extraContainers(found strays) (extra []string) {
	if len(found.own) == 0 {
		return nil
	}
	for _, s := range found.foreign {
		for _, c := range s.containers {
			if len(extra) < 5 && !slices.Contains(extra, c.name) &&
				!slices.ContainsFunc(found.own[0].containers, func(own container) bool { return own.name == c.name }) {
				extra = append(extra, c.name)
			}
		}
	}
	return extra
}

// checkSharedTargets finds HPAs that name one target whose selector is not known. It is the same for each.
func (w *world) checkSharedTargets(objects []*object) {
	var byTarget batches[key, *object]
	for _, o := range objects {
		if o.role == roleHPA && o.target != nil && w.targetQuery(o) == nil {
			byTarget.add(o.target.key, o)
		}
	}
	for _, hpas := range byTarget.all() {
		w.report(draft{
			rule: HPAAmbiguous, severity: Error, subjects: hpas, subjectsNeeded: 2,
			message:     "{subjects} have the same target.",
			consequence: ambiguous,
			fix:         "Keep one autoscaler for each workload.",
		})
	}
}

func (w *world) checkSharedAutoscalers() {
	const fix = "Keep one autoscaler for each workload, and make the workloads' selectors disjoint."
	w.reportShared(roleHPA, draft{
		rule: HPAAmbiguous, severity: Error,
		message:     "Through their targets' selectors, {subjects} each match the pods of {others}.",
		consequence: ambiguous,
		fix:         fix,
	})
	w.reportShared(roleVPA, draft{
		rule: VPAOverlap, severity: Warning,
		message:     "Through their targets' selectors, {subjects} each match the pods of {others}.",
		consequence: "Only one of them sets a pod's resources, and nothing in their specs says which.",
		fix:         fix,
	})
}
