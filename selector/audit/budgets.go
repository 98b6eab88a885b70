package audit

import "slices"

func (w *world) checkBudgets(g *group) {
	budgets := g.users[roleBudget]
	if len(budgets) == 0 {
		return
	}
	unscalable := append(keep(g.firsts, func(s *shape) bool { return s.noScale }), g.remains...)
	if len(unscalable) > 0 {
		d := draft{
			rule: BudgetUnscalable, severity: Error, group: g, others: unscalable,
			subjects:    keep(budgets, func(o *object) bool { return o.needsScale }),
			own:         keep(g.firsts, func(s *shape) bool { return !s.noScale }),
			message:     "The selector of {subjects} matches the pods of {others}, whose controller has no scale subresource.",
			consequence: "While such a pod exists, even finished, the expected count cannot be computed, so the budget allows no eviction and drains block.",
			fix:         "Narrow the budget's selector, or use an integer minAvailable.",
		}
		if len(d.own) == 0 && !slices.ContainsFunc(unscalable, runsOnce) {
			d.severity = Warning // A drain leaves a DaemonSet's pods alone.
		}
		w.report(d)
		budgets = keep(budgets, func(o *object) bool { return !o.needsScale })
	}

	first := slices.IndexFunc(g.firsts, serves)
	if first < 0 || len(g.firsts) < 2 {
		return
	}
	// One budget for the zones or shards of an application is common, so only pods that run once are surely a mistake.
	found := strays{own: g.firsts[first : first+1], foreign: keep(g.firsts, runsOnce)}
	if len(found.foreign) > 0 {
		found.own = keep(g.firsts, serves)
	}
	found.doubtful = keep(g.firsts, func(s *shape) bool {
		return !arranged(g.firsts[first].owner, s.owner) && kin(g.firsts[first], s) == unrelated
	})
	w.reportStrays(draft{
		rule: BudgetSpansWorkloads, severity: Warning, group: g, subjects: budgets, beside: g.firsts[first],
		message:     "The selector of {subjects} counts the pods of {others} together with those of {beside}.",
		consequence: "A ready pod of either counts as available, so more of the other can be evicted than the budget means to allow.",
		fix:         "Narrow the budget's selector to one workload.",
	}, found)
}

func (w *world) checkSharedBudgets() {
	w.reportShared(roleBudget, draft{
		rule: BudgetOverlap, severity: Error,
		message:     "{subjects} each cover the pods of {others}.",
		consequence: "The API server refuses to evict a pod that has more than one budget, so drains block.",
		fix:         "Delete all budgets but one, or make their selectors disjoint.",
	})
}
