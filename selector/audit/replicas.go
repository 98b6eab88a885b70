package audit

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// namedOrdinals returns the replicas that some selector singles out, by the name of their StatefulSet, or under ""
// when it goes by index. All other replicas of a StatefulSet are alike to every selector.
func (w *world) namedOrdinals() map[string][]int {
	ordinals := map[string][]int{}
	for _, g := range w.pods.groups {
		requirements, _ := g.selector.Requirements()
		for _, r := range requirements {
			if r.Key() != podName && r.Key() != podIndex {
				continue
			}
			for _, value := range r.ValuesUnsorted() {
				dash := strings.LastIndexByte(value, '-')
				if n, err := strconv.Atoi(value[dash+1:]); err == nil {
					set := value[:max(dash, 0)]
					ordinals[set] = append(ordinals[set], n)
				}
			}
		}
	}
	for set, list := range ordinals {
		ordinals[set] = slices.Compact(slices.Sorted(slices.Values(list)))
	}
	return ordinals
}

// populate adds the pods that a workload has or will have, those of its own template first.
func (w *world) populate(owner *workload, ordinals map[string][]int) {
	add := func(o *object, t *template, extra map[string]string) {
		s := &shape{labels: t.labels, template: t, from: o, owner: owner}
		if extra != nil {
			s.labels = labels.Merge(t.labels, extra)
		}
		owner.shapes = append(owner.shapes, s)
		w.pods.add(s, w.namespaceLabels)
	}
	if i := slices.Index(owner.members, owner.object); i > 0 {
		owner.members[0], owner.members[i] = owner.members[i], owner.members[0]
	}
	owner.dormant = true
	for _, o := range owner.members {
		t := w.lender(o).template
		if o.role == rolePod && o.finished && t.noScale {
			owner.dormant = false
			w.pods.addRemains(&shape{labels: t.labels, template: t, from: o, owner: owner})
		}
		if t == nil || o.finished || o.replicas == 0 && o != owner.object {
			continue
		}
		owner.dormant = owner.dormant && o.replicas == 0
		if t != o.template {
			own := *t
			own.labels = maps.Clone(t.labels)
			own.generate(slices.Concat(t.generated, o.kind.GeneratedLabels), o.madeUp())
			t = &own
		}
		if o.is("apps", "StatefulSet") {
			for _, n := range o.ordinals(slices.Concat(ordinals[o.name], ordinals[""])) {
				add(o, t, map[string]string{podName: o.name + "-" + strconv.Itoa(n), podIndex: strconv.Itoa(n)})
			}
			continue
		}
		add(o, t, nil)
		for _, phase := range o.phases {
			add(o, t, phase)
		}
	}
}

// ordinals returns those of a StatefulSet's replicas that are named, and one that is not if there is one.
func (o *object) ordinals(named []int) []int {
	end := o.firstOrdinal + max(o.replicas, 1)
	named = keep(named, func(n int) bool { return o.firstOrdinal <= n && n < end })
	slices.Sort(named)
	named = slices.Compact(named)
	other := o.firstOrdinal
	for _, n := range named {
		if n == other {
			other++
		}
	}
	if other < end {
		named = append(named, other)
	}
	return named
}
