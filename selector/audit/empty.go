package audit

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

// checkEmpty reports the users of a selector that matches nothing. That alone proves little, since the input may be
// partial and operators make pods. It is a warning only when the input shows what the selector was meant for.
func (w *world) checkEmpty(g *group, p *population) {
	if len(g.shapes) > 0 {
		return
	}
	_, satisfiable := selector.Satisfiable(g.selector)
	for _, use := range []struct {
		role              role
		what, consequence string
	}{
		{roleService, "The selector", "The Service has no endpoints, so connections to it fail."},
		{roleBudget, "The selector", "The budget protects nothing."},
		{rolePolicy, "The podSelector", "The policy neither isolates nor admits anything."},
		{rolePolicyPeer, "A peer", "The traffic that the rule is meant to allow is dropped."},
		{roleAntiAffinity, "A required anti-affinity term", "Nothing keeps the pods apart."},
		{roleServiceMonitor, "The selector", "Nothing is scraped."},
		{rolePodMonitor, "The selector", "Nothing is scraped."},
	} {
		for _, o := range g.users[use.role] {
			d := draft{
				rule: MatchesNothing, severity: Info, group: g, subjects: []*object{o}, consequence: use.consequence,
				message: use.what + " of {subjects} matches nothing in the input.",
				fix:     "If what it selects is made elsewhere, as by an operator, nothing is wrong. Otherwise correct the selector.",
			}
			if !satisfiable {
				d.severity, d.message = Warning, use.what+" of {subjects} can never match."
				d.fix = "Give it a selector whose requirements can all hold."
			} else if miss, unmet := w.nearMiss(g, p, o, use.role); miss != nil {
				d.severity, d.others = Warning, []*shape{miss}
				d.message = use.what + " of {subjects} matches nothing, and narrowly misses {others}."
				d.fix = "Correct the selector or the labels, which do not satisfy " + unmet.String() + "."
			}
			w.report(d)
		}
	}
}

// nearMiss returns what o evidently meant to select, if anything, and the requirements that it fails.
func (w *world) nearMiss(g *group, p *population, o *object, r role) (miss *shape, unmet labels.Requirements) {
	name, operands := stem(o.name), w.operands[o.namespace]
	if !g.scope.only(o.namespace) || o.controller != nil || operands[o.name] || operands[name] {
		return nil, nil
	}
	requirements, _ := g.selector.Requirements()
	for _, r := range requirements {
		if slices.ContainsFunc(r.ValuesUnsorted(), func(value string) bool { return operands[value] }) && !ofPackaging(r.Key()) {
			return nil, nil // Operators label pods with the name of their resource.
		}
	}
	for _, s := range p.candidates(o.namespace, g.selector, o.name, name) {
		c := compare(requirements, s)
		if len(c.unmet) == 0 {
			return nil, nil // It will match when the labels come.
		}
		// Peers and anti-affinity are about other workloads, so the name of their object says nothing.
		namesake := r != rolePolicyPeer && r != roleAntiAffinity && (s.owner.name == o.name || stem(s.owner.name) == name)
		// A peer may ask for a label that clients add in order to be let in.
		lacksLabels := c.identified && !c.conflict && !c.operators && len(operands) == 0 && !s.runsOnce && r != rolePolicyPeer
		misnamed := r == rolePolicyPeer && len(operands) == 0 && !c.conflict && !c.operators && c.misnamed
		operated := c.operators && (len(operands) > 0 || !c.identified && !c.conflict)
		// The object's own labels name the shape's release or version, and its selector another.
		stale := c.identified && r != rolePolicyPeer && !slices.ContainsFunc(c.unmet, func(r labels.Requirement) bool {
			return !ofPackaging(r.Key()) || o.labels[r.Key()] == "" || o.labels[r.Key()] != s.labels[r.Key()]
		}) && len(operands) == 0
		if namesake && !operated || miss == nil && (lacksLabels || misnamed || stale) {
			miss, unmet = s, c.unmet
		}
	}
	return miss, unmet
}

// A comparison is how a shape falls short of a selector.
type comparison struct {
	// unmet leaves out the requirements on labels that may yet be set.
	unmet labels.Requirements
	// identified says that the selector names the shape's application, and misnamed that it does so under a key that
	// the shape lacks.
	identified, misnamed bool
	// conflict says that the shape has another value for a label, and not merely none.
	conflict bool
	// operators says that a label that it lacks looks like one of an operator's.
	operators bool
}

func compare(requirements labels.Requirements, s *shape) (c comparison) {
	for _, r := range requirements {
		key, values := r.Key(), r.ValuesUnsorted()
		_, has := s.labels[key]
		switch {
		case r.Matches(labels.Set(s.labels)):
			c.identified = c.identified || has && len(values) > 0 && !ofPackaging(key)
		case slices.Contains(s.generated, key) || !has && setAtRuntime(key, values):
		default:
			c.unmet, c.conflict = append(c.unmet, r), c.conflict || has
			domain, _, prefixed := strings.Cut(key, "/")
			c.operators = c.operators || prefixed && !inDomain(domain, "kubernetes.io", "helm.sh") ||
				word(key) == "managed-by" && !slices.Contains(values, "Helm")
			if name := appName(s.labels); len(values) == 1 && appName(map[string]string{key: values[0]}) != "" &&
				(values[0] == name || values[0] == s.owner.name) {
				c.identified, c.misnamed = true, true
			}
		}
	}
	return c
}

// stem returns a name without a suffix that only says what kind of object it is.
func stem(name string) string {
	if dash := strings.LastIndexByte(name, '-'); dash > 0 {
		switch name[dash+1:] {
		case "pdb", "budget", "svc", "service", "headless", "netpol", "networkpolicy", "policy", "monitor", "servicemonitor",
			"podmonitor", "deployment":
			return name[:dash]
		}
	}
	return name
}

// A lookalikeKey finds shapes by a label or, with an empty key, by the name of their workload or application.
type lookalikeKey struct{ namespace, key, value string }

// candidates returns the shapes that have one of the names, or the rarest label that s asks for and something has.
func (p *population) candidates(namespace string, s labels.Selector, names ...string) []*shape {
	const most = 64 // Past this, a label or name identifies nothing.
	if p.lookalikes == nil {
		p.lookalikes = map[lookalikeKey][]*shape{}
		for _, s := range p.shapes {
			if s.from.role == rolePod && s != s.owner.shapes[0] {
				continue // Its template stands for it.
			}
			file := func(key, value string) {
				k := lookalikeKey{s.from.namespace, key, value}
				p.lookalikes[k] = append(p.lookalikes[k], s)
			}
			file("", stem(s.owner.name))
			file("", appName(s.labels))
			for key, value := range s.labels {
				file(key, value)
			}
		}
	}

	var found, rarest []*shape
	requirements, _ := s.Requirements()
	for _, r := range requirements {
		for _, value := range r.ValuesUnsorted() {
			if list := p.lookalikes[lookalikeKey{namespace, r.Key(), value}]; len(list) > 0 && (rarest == nil || len(list) < len(rarest)) {
				rarest = list
			}
			if appName(map[string]string{r.Key(): value}) != "" {
				names = append(names, value)
			}
		}
	}
	for _, name := range names {
		if list := p.lookalikes[lookalikeKey{namespace, "", name}]; len(list) <= most {
			found = append(found, list...)
		}
	}
	if len(rarest) <= most {
		found = append(found, rarest...)
	}
	return found
}
