package audit

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// A scrape is a request to one port of the pods in a group.
type scrape struct {
	pods     *group
	port     intstr.IntOrString
	request  string
	filtered bool
}

// A route is one way in which monitors come to make a scrape: through a Service, or with none for PodMonitors.
type route struct {
	monitors []*object
	service  *object
}

func (w *world) checkMonitors() {
	var scrapes batches[scrape, route]
	for _, g := range w.pods.groups {
		for e, monitors := range byEndpoint(g.users[rolePodMonitor]).all() {
			scrapes.add(scrape{g, e.podPort, e.request, e.filtered}, route{monitors: monitors})
		}
	}
	for _, g := range w.services.groups {
		w.followServices(g, &scrapes)
	}

	// Ports with different names can be one on the pod.
	type target struct {
		pod     *shape
		port    int
		request string
	}
	var targets batches[target, int]
	for i, s := range scrapes.keys {
		for _, pod := range s.pods.shapes {
			if number, _ := pod.resolve(servicePort{protocol: "TCP", target: s.port}); number != 0 {
				targets.add(target{pod, number, s.request}, i)
			}
		}
	}
	var doubles batches[string, target]
	for t, indexes := range targets.all() {
		if routes := scrapes.values[scrapes.keys[indexes[0]]]; len(indexes) > 1 || len(routes) > 1 || len(routes[0].monitors) > 1 {
			doubles.add(fmt.Sprint(indexes), t)
		}
	}
	for _, same := range doubles.all() {
		var pods []*shape
		for _, t := range same {
			pods = append(pods, t.pod)
		}
		var involved []scrape
		for _, i := range targets.values[same[0]] {
			involved = append(involved, scrapes.keys[i])
		}
		w.reportDoubleScrape(involved, scrapes.values, pods, same[0].port)
	}
}

func byEndpoint(monitors []*object) *batches[endpoint, *object] {
	endpoints := &batches[endpoint, *object]{}
	for _, monitor := range monitors {
		for _, e := range distinct(monitor.endpoints) { // One monitor that repeats itself does so on purpose.
			endpoints.add(e, monitor)
		}
	}
	return endpoints
}

// followServices adds the scrapes of a group of ServiceMonitors, and reports those that have none.
func (w *world) followServices(g *group, scrapes *batches[scrape, route]) {
	reaches := map[*object]bool{}
	for e, monitors := range byEndpoint(g.users[roleServiceMonitor]).all() {
		found := e.servicePort == ""
		for _, s := range g.shapes {
			service, port := s.from, e.podPort
			if e.servicePort != "" {
				i := slices.IndexFunc(service.ports, func(p servicePort) bool { return p.name == e.servicePort })
				if i < 0 {
					continue
				}
				found, port = true, service.ports[i].target
			}
			if pods := w.endpoints[service]; pods != nil {
				scrapes.add(scrape{pods, port, e.request, e.filtered}, route{monitors, service})
			}
		}
		for _, monitor := range monitors {
			reaches[monitor] = reaches[monitor] || found
		}
	}
	if len(g.shapes) > 0 {
		w.report(draft{
			rule: MonitorPortMissing, severity: Warning, group: g, others: g.shapes,
			subjects:    keep(g.users[roleServiceMonitor], func(o *object) bool { return len(o.endpoints) > 0 && !reaches[o] }),
			message:     "No port that {subjects} names is a port of {others}.",
			consequence: "Nothing is scraped.",
			fix:         "Use the name of the Service's port, not that of the container's.",
		})
	}
}

func (w *world) reportDoubleScrape(involved []scrape, routes map[scrape][]route, pods []*shape, port int) {
	heard := func(o *object) bool { return o == nil || !o.ignores(MonitorDoubleScrape) }
	var monitors, services []*object
	heardOf := map[**object][]*object{} // by slice, since the routes through each Service share one
	count, sure := 0, 0
	for _, s := range involved {
		for _, p := range routes[s] {
			through, seen := heardOf[&p.monitors[0]]
			if !heard(p.service) {
				continue
			}
			if !seen {
				through = keep(p.monitors, heard)
				heardOf[&p.monitors[0]], monitors = through, append(monitors, through...)
			}
			if p.service != nil && len(through) > 0 {
				services = append(services, p.service)
			}
			// A Rollout's Services select different pods at times, and there is no other way to monitor both.
			if count += len(through); !s.filtered && (p.service == nil || !w.steered[p.service.key]) {
				sure += len(through)
			}
		}
	}
	if count < 2 {
		return
	}
	d := draft{
		rule: MonitorDoubleScrape, severity: Warning, group: involved[0].pods, subjects: append(monitors, services...), others: pods,
		message:     fmt.Sprintf("Through {subjects}, port %d of the pods of {others} is scraped %d times.", port, count),
		consequence: "Each series is stored more than once, so sums and rates come out too high.",
		fix:         "Select one Service, by a label that only it has, and keep one monitor for each port.",
	}
	if sure < 2 {
		d.severity = Info
	}
	w.report(d)
}
