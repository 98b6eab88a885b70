package audit

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// checkObject applies the rules that need no matching.
func (w *world) checkObject(o *object) {
	if o.replaced != "" && o.role != roleNamespace {
		w.report(draft{
			rule: DuplicateObject, severity: Info, subjects: []*object{o},
			message:     fmt.Sprintf("{subjects} is also defined in %s.", o.replaced),
			consequence: "Only the later definition was audited.",
			fix:         "Audit each environment by itself, and render Kustomize overlays first.",
		})
	}
	if (o.role == roleHPA || o.role == roleVPA) && o.target != nil && w.targets[o] == nil {
		w.report(draft{
			rule: TargetMissing, severity: Info, subjects: []*object{o},
			message:     fmt.Sprintf("The target of {subjects}, %s %s, is not in the input.", o.target.Kind, o.target.name),
			consequence: "Its selector was not audited. If it does not exist, nothing is scaled.",
			fix:         "Check the reference, or add the target to the input.",
		})
	}
	if o.role == roleWorkload && o.query != nil && o.template != nil && !o.query.selector.Matches(labels.Set(o.template.labels)) {
		severity := Error
		if o.kind.custom {
			severity = Info // Its controller may add the rest.
		}
		w.report(draft{
			rule: SelectorMissesTemplate, severity: severity, group: &group{query: o.query}, subjects: []*object{o},
			others:      []*shape{{template: o.template, labels: o.template.labels, from: o, owner: w.owners[o]}},
			message:     "The selector of {subjects} does not match its own template.",
			consequence: "The workload is refused, or never finds the pods that it makes.",
			fix:         "Give the template every label that the selector asks for.",
		})
	}
}

// strays sorts the matches of a selector that some workloads regard as theirs alone.
type strays struct {
	own []*shape // of the first claimant; nil if there are several
	// foreign pods belong to another workload. Doubtful ones may not, or are there by design.
	foreign, doubtful []*shape
}

// findStrays calls deliberate, unless nil, with a claimant's pod and each pod that would otherwise be foreign.
func findStrays(g *group, claimants []*workload, deliberate func(own, other *shape) bool) (found strays) {
	if len(claimants) == 0 || len(g.firsts) == 1 && len(claimants) == 1 && g.firsts[0].owner == claimants[0] {
		return found
	}
	// If anything is foreign to some claimant, then it or the first claimant's own pods are foreign to the first.
	first := claimants[max(0, slices.IndexFunc(claimants, func(c *workload) bool { return !c.dormant && !c.unsure }))]
	own := keep(g.firsts, func(s *shape) bool { return s.owner == first })
	for _, s := range g.firsts {
		switch {
		case s.owner == first:
		case s.owner.unsure || first.unsure || first.dormant || arranged(first, s.owner),
			deliberate != nil && len(own) > 0 && deliberate(own[0], s):
			found.doubtful = append(found.doubtful, s)
		default:
			found.foreign = append(found.foreign, s)
		}
	}
	if len(claimants) == 1 {
		found.own = own
	}
	return found
}

// reportStrays reports d for the foreign pods, or if there are none, as Info for the doubtful.
func (w *world) reportStrays(d draft, found strays) {
	if d.own, d.others = found.own, found.foreign; len(d.others) == 0 {
		d.severity, d.others = Info, found.doubtful
	}
	if len(d.others) > 0 {
		w.report(d)
	}
}

// claimants returns the workloads of those users that do not ignore the rule. An autoscaler stands for its target.
func (w *world) claimants(users []*object, rule Rule) (owners []*workload) {
	for _, o := range users {
		if !w.silenced(o, rule) {
			owners = append(owners, w.owners[cmp.Or(w.targets[o], o)])
		}
	}
	if len(owners) < 2 {
		return owners
	}
	return distinct(owners)
}

func (w *world) checkWorkloads(g *group) {
	users := g.users[roleWorkload]
	found := findStrays(g, w.claimants(users, WorkloadOverlap), func(own, other *shape) bool {
		return kin(own, other) >= versions && slices.ContainsFunc(own.groups, func(g *group) bool {
			return len(g.users[roleService]) > 0 && slices.Contains(other.groups, g)
		})
	})
	d := draft{
		rule: WorkloadOverlap, severity: Warning, group: g, subjects: users,
		message: "The selector of {subjects} also matches the pods of {others}.",
		consequence: "kubectl logs, exec and port-forward can land on the other workload's pod, " +
			"and an autoscaler that borrows the selector counts it.",
		fix: "Select on a label that only this workload's pods have. Most selectors are immutable, so this means " +
			"recreating the workload, unless the other's labels change instead.",
	}
	if len(users) > 1 {
		d.message = "{subjects} share one selector, which matches the pods of {others}."
	}
	bare := keep(found.foreign, func(s *shape) bool { return s.owner.role == rolePod })
	if len(bare) > 0 && slices.ContainsFunc(users, adoptsPods) {
		d.severity, d.consequence = Error, "The controller adopts a pod that has no owner, and may delete it as one too many."
	}
	w.reportStrays(d, found)
}

// adoptsPods reports whether o takes over any orphan that it selects. A Deployment also wants its hash, and a
// StatefulSet its name.
func adoptsPods(o *object) bool {
	return o.is("apps", "ReplicaSet") || o.is("apps", "DaemonSet") || o.is("", "ReplicationController") || o.is("batch", "Job")
}

func (w *world) checkAntiAffinity(g *group) {
	if len(g.users[roleAntiAffinity]) == 0 || len(g.firsts) < 2 {
		return
	}
	matched, agrees := map[*workload]bool{}, map[*workload]bool{}
	for _, s := range g.firsts {
		matched[s.owner] = !s.runsOnce
	}
	// A term that does not match its own pods is there to avoid others. So is one that lists them by name.
	spreaders := keep(g.users[roleAntiAffinity], func(o *object) bool { return matched[w.owners[o]] })
	for _, o := range spreaders {
		agrees[w.owners[o]] = true
	}
	requirements, _ := g.selector.Requirements()
	found := findStrays(g, w.claimants(spreaders, AntiAffinityForeignPods), func(own, other *shape) bool {
		return agrees[other.owner] || kin(own, other) >= versions ||
			slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
				values := r.ValuesUnsorted()
				return own.labels[r.Key()] != other.labels[r.Key()] && slices.Contains(values, other.labels[r.Key()])
			}) ||
			!other.runsOnce && slices.ContainsFunc(other.repels, func(q *query) bool { return q.selector.Matches(labels.Set(own.labels)) })
	})
	w.reportStrays(draft{
		rule: AntiAffinityForeignPods, severity: Warning, group: g, subjects: spreaders,
		message:     "The required anti-affinity that spreads {subjects} also matches the pods of {others}.",
		consequence: "Those pods cannot run beside any replica, nor a replica beside them. Without a spare node or zone, one stays Pending.",
		fix:         "Narrow the term's labelSelector to the workload's own pods.",
	}, found)
}
