package audit

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

// A shape is something that selectors match: a pod, the future pods of a template, or for ServiceMonitors a Service.
type shape struct {
	*template
	labels map[string]string // the template's, and those of this replica or phase
	from   *object
	owner  *workload
	groups []*group // that match it, in order
}

// evidence returns the labels that the user wrote, and those of the controller's that sel asks about.
func (s *shape) evidence(sel labels.Selector) map[string]string {
	set := maps.Clone(s.labels)
	for _, key := range s.generated {
		if !mentions(sel, key) {
			delete(set, key)
		}
	}
	return set
}

func mentions(s labels.Selector, key string) bool {
	requirements, _ := s.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == key })
}

// A group is a query, with all that use it and all that it matches. Rules work on groups, so that n objects with one
// selector over n workloads cost n and make one finding.
type group struct {
	*query
	id    int
	users [roleCount][]*object
	// needsAll is false if only the peers of policies use it, for which one match is enough.
	needsAll bool
	// shapes has the matches, and firsts the first from each workload.
	shapes, firsts []*shape
	// remains are the finished pods that match and whose controller has no scale. Only budgets mind them.
	remains []*shape
}

// A population matches shapes against queries. All queries are registered before the first shape is added, and the
// shapes of one workload are added together.
type population struct {
	groups  []*group
	shapes  []*shape
	byQuery map[[2]string]*group
	// named has an index for each namespace that a scope lists; roaming has the scopes that select namespaces.
	named   map[string]*selector.Index[*group]
	roaming selector.Index[*group]

	lookalikes map[lookalikeKey][]*shape // built when a selector first matches nothing
}

func (p *population) register(q *query, r role, user *object) *group {
	if p.byQuery == nil {
		p.byQuery, p.named = map[[2]string]*group{}, map[string]*selector.Index[*group]{}
	}
	id := [2]string{q.scope.String(), q.text}
	g := p.byQuery[id]
	if g == nil {
		g = &group{query: q, id: len(p.groups)}
		p.byQuery[id], p.groups = g, append(p.groups, g)
		if q.scope.selector != nil {
			p.roaming.Set(g, q.selector)
		} else {
			for _, namespace := range q.scope.names {
				if p.named[namespace] == nil {
					p.named[namespace] = selector.NewIndex[*group]()
				}
				p.named[namespace].Set(g, q.selector)
			}
		}
	}
	g.needsAll = g.needsAll || r != rolePolicyPeer
	if users := g.users[r]; len(users) == 0 || users[len(users)-1] != user {
		g.users[r] = append(users, user)
	}
	return g
}

func (p *population) addRemains(s *shape) {
	if index := p.named[s.from.namespace]; index != nil {
		for g := range index.Matching(s.labels) {
			g.remains = append(g.remains, s)
		}
	}
}

func (p *population) add(s *shape, namespaceLabels func(string) labels.Set) {
	p.shapes = append(p.shapes, s)
	namespace := s.from.namespace
	if index := p.named[namespace]; index != nil {
		for g := range index.Matching(s.labels) {
			if s.groups = append(s.groups, g); !g.needsAll {
				index.Delete(g)
			}
		}
	}
	for g := range p.roaming.Matching(s.labels) {
		if g.scope.selector.Empty() || slices.Contains(g.scope.names, namespace) || g.scope.selector.Matches(namespaceLabels(namespace)) {
			s.groups = append(s.groups, g)
		}
	}
	slices.SortFunc(s.groups, func(a, b *group) int { return cmp.Compare(a.id, b.id) })
	for _, g := range s.groups {
		if len(g.firsts) == 0 || g.firsts[len(g.firsts)-1].owner != s.owner {
			g.firsts = append(g.firsts, s)
		}
		g.shapes = append(g.shapes, s)
	}
}
