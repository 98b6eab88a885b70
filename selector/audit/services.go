package audit

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
)

func runsOnce(s *shape) bool { return s.runsOnce }
func serves(s *shape) bool   { return !s.runsOnce }

func (w *world) checkServices(g *group) {
	// A Service that selects only Jobs is theirs.
	if len(g.users[roleService]) == 0 || len(g.firsts) < 2 || !slices.ContainsFunc(g.firsts, serves) {
		return
	}
	type exposure struct {
		port     servicePort
		headless bool
	}
	var exposures batches[exposure, *object]
	for _, service := range g.users[roleService] {
		for _, port := range service.ports {
			port.name = ""
			exposures.add(exposure{port, service.headless}, service)
		}
		if len(service.ports) == 0 {
			exposures.add(exposure{headless: service.headless}, service)
		}
	}
	for r, services := range exposures.all() {
		w.checkServiceJobs(g, services, r.port, r.headless)
		w.checkServicePort(g, services, r.port, r.headless)
		if !r.headless {
			w.checkServiceBalance(g, services, r.port)
		}
	}
}

func (w *world) checkServiceJobs(g *group, services []*object, port servicePort, headless bool) {
	serviceNames := map[string]bool{}
	for _, service := range services {
		serviceNames[service.name] = true
	}
	var found strays
	for _, s := range g.firsts {
		switch number, _ := s.resolve(port); {
		case !s.runsOnce:
			found.own = append(found.own, s)
		case serviceNames[s.subdomain]: // It asked for a name under this Service.
		case number != 0 || headless:
			found.foreign = append(found.foreign, s)
		default: // A named port that the pod lacks gets no traffic.
			found.doubtful = append(found.doubtful, s)
		}
	}
	d := draft{
		rule: ServiceSelectsJob, severity: Error, group: g, subjects: services,
		message:     "The selector of {subjects} also matches the pods of {others}, which run once.",
		consequence: "While such a pod runs it is an endpoint, and its share of the connections fails.",
		fix:         "Narrow the Service's selector, or take the label off the pods that run once.",
	}
	switch {
	case len(found.foreign) == 0:
		d.consequence = "They get no traffic only because they lack the named target port."
	case headless:
		d.severity, d.consequence = Warning, "While such a pod runs, its address is in the Service's DNS records."
	case !slices.ContainsFunc(found.foreign, func(s *shape) bool { _, declared := s.resolve(port); return !declared }):
		d.severity, d.consequence = Warning, "While such a pod runs it is an endpoint, and gets a share of the connections."
	}
	w.reportStrays(d, found)
}

// checkServicePort compares the workloads behind a port. Declaring a port is optional, so one that lacks it is
// suspect only beside one that has it.
func (w *world) checkServicePort(g *group, services []*object, port servicePort, headless bool) {
	declares := func(s *shape) bool { _, declared := s.resolve(port); return declared }
	found := strays{own: keep(g.firsts, func(s *shape) bool { return serves(s) && declares(s) && !s.owner.dormant })}
	if len(found.own) == 0 || port.target.Type == intstr.String {
		return
	}
	server := found.own[0]
	for _, s := range g.firsts {
		switch {
		case s.runsOnce || declares(s):
		case headless || s.owner.unsure || server.owner.unsure || arranged(server.owner, s.owner),
			len(s.ports) == 0 && kin(server, s) >= versions:
			found.doubtful = append(found.doubtful, s)
		default:
			found.foreign = append(found.foreign, s)
		}
	}
	w.reportStrays(draft{
		rule: ServiceSelectsNonServer, severity: Warning, group: g, subjects: services,
		beside:      server,
		message:     fmt.Sprintf("The selector of {subjects} also matches the pods of {others}, which unlike those of {beside} do not declare port %d.", port.target.IntVal),
		consequence: "They become endpoints, and unless they listen there, their share of the connections fails.",
		fix:         "Narrow the Service's selector, or declare the port if they do serve it.",
	}, found)
}

// checkServiceBalance finds different applications that share the traffic to a port.
func (w *world) checkServiceBalance(g *group, services []*object, port servicePort) {
	backends := keep(g.firsts, func(s *shape) bool {
		number, _ := s.resolve(port)
		return serves(s) && number != 0 && !s.owner.dormant
	})
	if len(backends) < 2 {
		return
	}
	d := draft{
		rule: ServiceSpansWorkloads, severity: Warning, group: g, subjects: services, beside: backends[0],
		message:     "The selector of {subjects} matches the pods of {others} as well as those of {beside}.",
		consequence: "Connections go to either, at random.",
		fix:         "Unless they are interchangeable, narrow the Service's selector.",
	}
	byComponent := map[string]*shape{}
	for _, s := range slices.Backward(backends) {
		byComponent[component(s.labels)] = s
	}
	labelled := keep(services, func(o *object) bool { return component(o.labels) != "" && byComponent[component(o.labels)] != nil })
	if len(labelled) > 0 {
		d.subjects, d.beside = labelled, byComponent[component(labelled[0].labels)]
	}
	found := strays{own: []*shape{d.beside}}
	for _, s := range backends {
		switch theirs := component(s.labels); {
		case arranged(d.beside.owner, s.owner) || kin(d.beside, s) != unrelated:
		case len(labelled) > 0 && theirs != "" && theirs != component(d.beside.labels) && !s.owner.unsure:
			found.foreign = append(found.foreign, s)
		default:
			found.doubtful = append(found.doubtful, s)
		}
	}
	w.reportStrays(d, found)
}

// checkReleases finds a selector that leaves out the label of its own release. It has the shape of a canary; the only
// tell is that the object belongs to one of the releases that it reaches.
func (w *world) checkReleases(g *group) {
	if len(g.firsts) < 2 || g.selector.Empty() {
		return
	}
	if mentions(g.selector, instanceLabel) || mentions(g.selector, "release") {
		return
	}
	for _, key := range []string{instanceLabel, "release"} {
		pods := keep(g.firsts, func(s *shape) bool { return serves(s) && s.labels[key] != "" })
		w.reportReleases(g, key, roleService, pods, "Each release gets a share of the other's traffic.")
		w.reportReleases(g, key, roleBudget, pods, "The budget counts both releases together, so one can be evicted entirely.")
		// A policy may be meant for many applications, but hardly for another copy of its own.
		if !slices.ContainsFunc(pods, func(s *shape) bool { return appName(s.labels) != appName(pods[0].labels) }) {
			w.reportReleases(g, key, rolePolicy, pods, "The other release is isolated too, and admits whatever this one does.")
		}
	}
}

func (w *world) reportReleases(g *group, key string, r role, pods []*shape, consequence string) {
	if len(g.users[r]) == 0 {
		return
	}
	byRelease := map[string]*shape{}
	for _, s := range slices.Backward(pods) {
		byRelease[s.labels[key]] = s
	}
	subjects := keep(g.users[r], func(o *object) bool { return byRelease[o.labels[key]] != nil && !o.ignores(SpansReleases) })
	if len(subjects) == 0 {
		return
	}
	own := byRelease[subjects[0].labels[key]]
	// A canary may be a release of its own, but then it has no copy of the object.
	equipped := map[string]bool{}
	for _, o := range subjects {
		equipped[o.labels[key]] = true
	}
	foreign := keep(pods, func(s *shape) bool {
		return s.labels[key] != own.labels[key] && !arranged(own.owner, s.owner) && (equipped[s.labels[key]] || kin(own, s) < tracks) &&
			!s.owner.dormant && !s.owner.ignores(SpansReleases)
	})
	if len(foreign) == 0 {
		return
	}
	w.report(draft{
		rule: SpansReleases, severity: Warning, group: g, subjects: subjects,
		others:      append(foreign, keep(pods, func(s *shape) bool { return s.labels[key] == own.labels[key] })...),
		message:     fmt.Sprintf("The selector of {subjects} leaves out %s, and so spans the releases of {others}.", key),
		consequence: consequence,
		fix:         fmt.Sprintf("Add %s to the selector, with the value that the object itself has.", key),
	})
}
