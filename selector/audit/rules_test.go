package audit_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

type scenario struct {
	why           string
	objects, want []string
}

func scenarios() []scenario {
	return slices.Concat(workloadScenarios(), serviceScenarios(), budgetScenarios(), autoscalerScenarios(),
		affinityScenarios(), monitorScenarios(), emptyScenarios())
}

func TestRules(t *testing.T) {
	for _, s := range scenarios() {
		t.Run(s.why, func(t *testing.T) {
			if diff := cmp.Diff(s.want, summary(run(t, decode(s.objects...), audit.Options{}))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func web() string    { return deployment("web", "app: web") }
func server() string { return deployment("web", "app: web, role: server") }

func helmHook(hooks string) string {
	return meta(portless(podSpec(pod("p", "app: web"), "restartPolicy: Never")), "annotations: {helm.sh/hook: '"+hooks+"'}")
}

func workloadScenarios() []scenario {
	const hashed = "app: web, pod-template-hash: h1"
	replicaSet := workload("ReplicaSet", "web-h1", hashed, hashed)
	canary := deployment("next", "app: web, track: canary")
	rollout := object("Rollout", "rollout", "workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}")
	return []scenario{
		{"other namespace", list(web(), meta(deployment("b", "app: web"), "namespace: far")), nil},
		{"expressions", list(edit(web(), "matchLabels: {app: web}", "matchExpressions: [{key: app, operator: Exists}]"), deployment("db", "app: db")),
			list("warning workload-overlap web db")},
		{"a ReplicationController's default selector", list(object("ReplicationController", "rc", template("app: web")), server()),
			list("warning workload-overlap rc web")},
		{"a ReplicaSet adopts a bare pod", list(workload("ReplicaSet", "rs", "app: web", "app: web"), pod("p", "app: web")), list("error workload-overlap rs p")},
		{"a Deployment does not", list(web(), pod("p", "app: web")), list("warning workload-overlap web p")},
		{"the test pod of a new Helm chart", list(web(), helmHook("test"), service("s", "app: web", "http"), hpa("h", "web")),
			list("info workload-overlap web p", "info service-selects-job s p", "info hpa-foreign-pods h web p")},
		{"which breaks a numbered port", list(server(), helmHook("test"), service("s", "app: web", "8080")), list("error service-selects-job s p")},
		{"a hook that is not only a test", list(web(), helmHook("test, post-install")), list("warning workload-overlap web p")},
		{"a finished pod", list(web(), status(pod("p", "app: web"), "phase: Succeeded")), nil},
		{"a finished Job", list(web(), status(job("j", "app: web"), "conditions: [{type: Complete, status: 'True'}]")), nil},
		{"Jobs select by UID", list(job("a", "app: x"), job("b", "app: x"), cronJob("c", "app: x")), nil},
		{"unless told otherwise", list(spec(job("a", "app: x"), "manualSelector: true, selector: {matchLabels: {app: x}}"), job("b", "app: x")),
			list("warning workload-overlap a b")},
		{"scaled to zero", list(web(), spec(deployment("old", "app: web"), "replicas: 0")), list("info workload-overlap old web")},
		{"a canary inside the selector, behind one Service", list(web(), canary, service("s", "app: web", "http")), list("info workload-overlap web next")},
		{"and labelled with its commit", list(web(), deployment("next", "app: web, track: canary, git-sha: f00"), service("s", "app: web", "http")),
			list("info workload-overlap web next")},
		{"the same without a Service", list(web(), canary), list("warning workload-overlap web next")},
		{"a snapshot without ReplicaSets", list(web(), under(pod("p", hashed), "ReplicaSet", "web-h1", "u1")), nil},
		{"a snapshot without references", list(web(), replicaSet), nil},
		{"an unknown owner is not foreign", list(web(), under(pod("p", "app: web"), "ReplicaSet", "lost", "u1")), list("info workload-overlap web lost")},
		{"a reused name is not the owner", list(meta(web(), "uid: new"), under(replicaSet, "Deployment", "web", "old")), list("info workload-overlap web web-h1")},
		{"a custom owner in the input is foreign", list(web(), object("Herd", "herd", ""), under(pod("p", "app: web"), "Herd", "herd", "")),
			list("warning workload-overlap web herd")},
		{"one operator's workloads", list(under(web(), "Herd", "h", "u"), under(deployment("b", "app: web"), "Herd", "h", "u")), list("info workload-overlap b web")},
		{"two operators' workloads", list(under(web(), "Herd", "h", "u"), under(deployment("b", "app: web"), "Herd", "i", "v")), list("warning workload-overlap b web")},
		{"a cycle", list(under(web(), "Deployment", "b", ""), under(deployment("b", "app: web"), "Deployment", "web", "")), nil},
		{"a CronJob's Job and pod", list(web(), cronJob("c", "app: web"), under(job("j", "app: web"), "CronJob", "c", ""), under(pod("p", "app: web"), "Job", "j", "")),
			list("warning workload-overlap web c")},
		{"a Rollout in mid-migration", list(web(), rollout), nil},
		{"a Rollout borrows selector and template", list(spec(web(), "replicas: 0"), rollout, job("j", "app: web")), list("warning workload-overlap rollout j")},
		{"a Rollout beside a Deployment", list(web(), workload("Rollout", "r", "app: web", "app: web")), list("warning workload-overlap r web")},
		{"own template missed", list(workload("StatefulSet", "s", "app: a", "app: b")), list("error selector-misses-template s")},
		{"a Kustomize patch", list(object("Deployment", "web", "template: {spec: {"+containers+"}}"), budget("web", "app: web")), list("info matches-nothing web")},
		{"silenced on the selector", list(ignoring(web(), "hpa-ambiguous, workload-overlap"), job("j", "app: web")), nil},
		{"silenced on one of the selected", list(web(), ignoring(job("j", "app: web"), "workload-overlap"), job("k", "app: web")), list("warning workload-overlap web k")},
		{"another rule silenced", list(ignoring(web(), "hpa-ambiguous"), job("j", "app: web")), list("warning workload-overlap web j")},
	}
}

func serviceScenarios() []scenario {
	byNumber, byName, seed := service("s", "app: web", "8080"), service("s", "app: web", "http"), job("seed", "app: web")
	worker := portless(deployment("worker", "app: web, role: worker"))
	const east, west = "app: shop, app.kubernetes.io/instance: east", "app: shop, app.kubernetes.io/instance: west"
	ofEast := func(manifest string) string { return meta(manifest, "labels: {"+east+"}") }
	api, admin := deployment("api", "app: web, component: api"), running(deployment("admin", "app: web, component: admin"), "admin")
	return []scenario{
		{"a CronJob behind a Service", list(server(), byNumber, cronJob("c", "app: web")), list("error service-selects-job s c")},
		{"a test pod behind a Service", list(server(), byNumber, portless(podSpec(pod("p", "app: web"), "restartPolicy: Never"))), list("error service-selects-job s p")},
		{"the target port defaults to the port", list(server(), edit(byNumber, ", targetPort: 8080", ""), seed), list("error service-selects-job s seed")},
		{"a named port keeps the Job out", list(server(), byName, seed), list("info service-selects-job s seed")},
		{"unless it copied the ports", list(server(), byName, object("Job", "seed", template("app: web"))), list("warning service-selects-job s seed")},
		{"a headless Service lists it anyway", list(server(), spec(byName, "clusterIP: None"), seed), list("warning service-selects-job s seed")},
		{"a Job that wants a DNS name", list(server(), spec(byName, "clusterIP: None"), podSpec(seed, "subdomain: s")), nil},
		{"a Job's own Service", list(service("s", "job-name: seed", "80"), seed, job("other", "app: web")), nil},
		{"no selector", list(web(), object("Service", "web", "selector: {}, ports: [{port: 80}]")), nil},
		{"ExternalName", list(server(), spec(byNumber, "type: ExternalName"), seed), nil},
		{"a Rollout narrows its Services", list(spec(workload("Rollout", "r", "app: web, role: server", "app: web, role: server"), "strategy: {canary: {stableService: s}}"), byNumber, seed), nil},
		{"a Rollout's phase labels", list(spec(workload("Rollout", "web", "app: web", "app: web"), "strategy: {canary: {canaryMetadata: {labels: {lane: new}}}}"),
			service("web", "app: web, lane: new", "http")), nil},
		{"a worker behind a Service", list(server(), worker, byNumber), list("warning service-selects-non-server s worker web", "info service-spans-workloads s worker web")},
		{"a named port keeps the worker out", list(server(), worker, byName), nil},
		{"a canary need not declare ports", list(deployment("a", "app: web, version: v1"), portless(deployment("b", "app: web, version: v2")), byNumber),
			list("info service-selects-non-server s b a")},
		{"blue and green", list(deployment("a", "app: web, slot: blue"), deployment("b", "app: web, slot: green"), byNumber, budget("b", "app: web")), nil},
		{"two components", list(api, admin, byName), list("info service-spans-workloads s api admin")},
		{"one component's Service reaches another", list(api, admin, meta(byName, "labels: {component: api}")), list("warning service-spans-workloads s admin api")},
		{"one release's objects reach another", list(deployment("east", east), deployment("west", west),
			ofEast(service("s", "app: shop", "http")), ofEast(budget("b", "app: shop")), ofEast(policy("p", "app: shop"))),
			list("warning spans-releases s west east", "warning spans-releases b west east", "warning spans-releases p west east")},
		{"a shared Service belongs to no release", list(deployment("east", east), deployment("west", west), service("s", "app: shop", "http")), nil},
		{"a deployer's instance label", list(deployment("west", west), ofEast(service("s", "app: shop", "http"))), nil},
		{"a canary as a second release", list(deployment("east", east+", track: stable"), deployment("west", west+", track: next"), ofEast(service("s", "app: shop", "http"))), nil},
		{"blue and green releases with a Service each", list(deployment("blue", "app: shop, release: blue"), deployment("green", "app: shop, release: green"),
			meta(service("a", "app: shop", "http"), "labels: {release: blue}"), meta(service("b", "app: shop", "http"), "labels: {release: green}")),
			list("warning spans-releases a b green blue")},
		{"a release's default deny", list(deployment("east", east), deployment("west", west), ofEast(policy("p", ""))), nil},
		{"policies add up", list(web(), policy("a", "app: web"), policy("b", "app: web")), nil},
	}
}

func budgetScenarios() []scenario {
	guard, seed := budget("guard", "app: web"), job("seed", "app: web")
	store := spec(workload("StatefulSet", "db", "app: db", "app: db"), "replicas: 3")
	done := status(seed, "conditions: [{type: Complete, status: 'True'}]")
	all := object("PodDisruptionBudget", "all", "minAvailable: 1, selector: {}")
	const first = "statefulset.kubernetes.io/pod-name: db-0"
	return []scenario{
		{"two budgets", list(server(), guard, budget("more", "role: server")), list("error budget-overlap guard more web")},
		{"one of two silenced", list(server(), guard, ignoring(budget("more", "role: server"), "budget-overlap")), nil},
		{"an empty selector is everything", list(web(), guard, all), list("error budget-overlap all guard web")},
		{"but was nothing in v1beta1", list(web(), guard, edit(all, "policy/v1", "policy/v1beta1")), list("warning matches-nothing all")},
		{"a missing selector is nothing", list(web(), guard, edit(all, ", selector: {}", "")), list("warning matches-nothing all")},
		{"a budget for each replica", list(store, budget("a", first), budget("b", "apps.kubernetes.io/pod-index: '1'")), nil},
		{"two for one replica", list(store, budget("a", first), budget("b", "apps.kubernetes.io/pod-index: '0'")), list("error budget-overlap a b db")},
		{"a percentage needs a scale", list(server(), edit(guard, "maxUnavailable: 1", "minAvailable: 50%"), seed), list("error budget-unscalable guard seed")},
		{"a finished Job's pod still counts", list(server(), guard, done, under(status(pod("p", "app: web"), "phase: Succeeded"), "Job", "seed", "")),
			list("error budget-unscalable guard seed")},
		{"but not once it is deleted", list(server(), guard, done), nil},
		{"an integer only miscounts", list(server(), edit(guard, "maxUnavailable", "minAvailable"), seed), list("warning budget-spans-workloads guard seed web")},
		{"a Job's own budget", list(edit(guard, "maxUnavailable", "minAvailable"), seed), nil},
		{"a DaemonSet has no scale", list(workload("DaemonSet", "agent", "app: web", "app: web"), guard), list("warning budget-unscalable guard agent")},
		{"one budget for shards", list(deployment("a", "app: web, shard: a"), deployment("b", "app: web, shard: b"), guard), list("info budget-spans-workloads guard b a")},
	}
}

func autoscalerScenarios() []scenario {
	off := func(manifest string) string { return spec(manifest, "updatePolicy: {updateMode: 'Off'}") }
	quiet, bulk := ignoring(web(), "workload-overlap"), deployment("bulk", "app: web, lane: bulk")
	return []scenario{
		{"one of each kind", list(web(), hpa("h", "web"), vpa("v", "Deployment", "web")), nil},
		{"two HPAs on a target", list(web(), hpa("a", "web"), edit(hpa("b", "web"), "apiVersion: apps/v1, ", "")), list("error hpa-ambiguous a b web")},
		{"an HPA counts other pods", list(quiet, bulk, hpa("h", "web")), list("warning hpa-foreign-pods h web bulk")},
		{"the narrow one does not", list(quiet, bulk, hpa("h", "bulk")), nil},
		{"a VPA over the same containers", list(quiet, bulk, vpa("v", "Deployment", "web")), list("warning vpa-foreign-pods v web bulk")},
		{"a VPA takes a CronJob's labels", list(server(), running(cronJob("c", "app: web"), "report"), vpa("v", "CronJob", "c")), list("error vpa-foreign-pods v c web")},
		{"and a Job's UID", list(server(), job("j", "app: web"), vpa("v", "Job", "j")), nil},
		{"two VPAs", list(web(), vpa("a", "Deployment", "web"), vpa("b", "Deployment", "web")), list("warning vpa-overlap a b web")},
		{"one only recommends", list(web(), vpa("a", "Deployment", "web"), off(vpa("b", "Deployment", "web"))), nil},
		{"no target", list(hpa("h", "web")), list("info target-missing h")},
		{"two HPAs on a missing target", list(hpa("a", "web"), hpa("b", "web"), hpa("c", "db")),
			list("error hpa-ambiguous a b", "info target-missing a", "info target-missing b", "info target-missing c")},
		{"a custom target", list(object("Herd", "herd", ""), vpa("v", "Herd", "herd")), nil},
	}
}

func affinityScenarios() []scenario {
	const term = "labelSelector: {matchLabels: {app: web}}"
	spread, seed, worker := repelling(server(), term), job("seed", "app: web"), deployment("worker", "app: web, role: worker")
	far := meta(seed, "namespace: far")
	byTeam := repelling(server(), term+", namespaceSelector: {matchLabels: {team: a}}, namespaces: [default]")
	return []scenario{
		{"repels a sibling", list(spread, worker), list("warning anti-affinity-foreign-pods web worker")},
		{"both ask for it", list(spread, repelling(worker, term)), list("info anti-affinity-foreign-pods web worker")},
		{"a Job that copied the term", list(spread, repelling(seed, term)), list("warning anti-affinity-foreign-pods web seed")},
		{"avoids another on purpose", list(repelling(deployment("db", "app: db"), term), server(), seed), nil},
		{"lists both", list(repelling(web(), "labelSelector: {matchExpressions: [{key: app, operator: In, values: [web, db]}]}"), deployment("db", "app: db")),
			list("info anti-affinity-foreign-pods web db")},
		{"matchLabelKeys narrows it", list(repelling(server(), term+", matchLabelKeys: [pod-template-hash]"), seed, worker), nil},
		{"mismatchLabelKeys is about others", list(repelling(server(), term+", mismatchLabelKeys: [role]"), worker), nil},
		{"preferred", list(edit(spread, "required", "preferred"), seed), nil},
		{"stays in its namespace", list(spread, far), nil},
		{"listed namespaces", list(repelling(server(), term+", namespaces: [default, far]"), far), list("warning anti-affinity-foreign-pods web seed")},
		{"selected namespaces", list(byTeam, far, meta(object("Namespace", "far", ""), "labels: {team: a}")), list("warning anti-affinity-foreign-pods web seed")},
		{"unselected namespaces", list(byTeam, far), nil},
		{"misses its own pods", list(repelling(web(), "labelSelector: {matchLabels: {app.kubernetes.io/name: web}}")), list("warning matches-nothing web")},
	}
}

func monitorScenarios() []scenario {
	labelled := func(name, port string) string { return meta(service(name, "app: web", port), "labels: {app: web}") }
	a, b, m := labelled("a", "http"), labelled("b", "8080"), monitor("m", "app: web", "port: web")
	return []scenario{
		{"one way", list(web(), a, m), nil},
		{"one port by name and by number", list(web(), a, b, m), list("warning monitor-double-scrape m a b web")},
		{"different ports", list(web(), a, labelled("b", "9090"), m), nil},
		{"only one Service has the port", list(web(), a, edit(b, "name: web,", "name: peer,"), m), nil},
		{"different pods", list(web(), deployment("db", "app: db"), a, edit(b, "selector: {app: web}", "selector: {app: db}"), m), nil},
		{"two monitors", list(web(), a, m, monitor("o", "app: web", "port: web")), list("warning monitor-double-scrape m o a web")},
		{"different paths", list(web(), a, m, monitor("o", "app: web", "port: web, path: /other")), nil},
		{"different Prometheuses", list(web(), a, m, meta(monitor("o", "app: web", "port: web"), "labels: {prometheus: edge}")), nil},
		{"both kinds of monitor", list(web(), a, m, podMonitor("p", "app: web", "port: http")), list("warning monitor-double-scrape p m a web")},
		{"relabelling may drop one", list(web(), a, b, monitor("m", "app: web", "port: web, relabelings: [{action: drop}]")), list("info monitor-double-scrape m a b web")},
		{"one Service silenced", list(web(), a, ignoring(b, "monitor-double-scrape"), m), nil},
		{"from another namespace", list(web(), a, b, meta(spec(m, "namespaceSelector: {any: true}"), "namespace: far")), list("warning monitor-double-scrape m a b web")},
		{"which it must ask for", list(web(), a, b, meta(m, "namespace: far")), list("info matches-nothing m")},
		{"the container's port name", list(web(), a, monitor("m", "app: web", "port: http")), list("warning monitor-port-missing m a")},
		{"another namespace's Service has the port", list(web(), edit(a, "name: web,", "name: peer,"), meta(b, "namespace: other"),
			meta(spec(m, "namespaceSelector: {any: true}"), "namespace: far")), list("info matches-nothing b")},
		{"the pods' labels", list(web(), service("web", "app: web", "http"), m), list("warning matches-nothing m web")},
	}
}

func emptyScenarios() []scenario {
	const release = "app.kubernetes.io/instance: east"
	store := spec(workload("StatefulSet", "db", "app: db", "app: db"), "replicas: 2, ordinals: {start: 5}")
	peer := func(selects string) string {
		return spec(policy("p", "app: web"), "ingress: [{from: [{podSelector: {matchLabels: {"+selects+"}}}]}]")
	}
	return []scenario{
		{"alone", list(budget("b", "app: web")), list("info matches-nothing b")},
		{"beside strangers", list(web(), budget("b", "app: db")), list("info matches-nothing b")},
		{"beside its release", list(deployment("web", "app: web, "+release), budget("b", "app: db, "+release)), list("info matches-nothing b")},
		{"a label too many", list(web(), budget("b", "app: web, "+release), object("Certificate", "tls", "")), list("warning matches-nothing b web")},
		{"a typo in a namesake", list(web(), service("web-svc", "app: wbe", "80")), list("warning matches-nothing web-svc web")},
		{"the wrong key", list(web(), policy("p", "app.kubernetes.io/name: web")), list("warning matches-nothing p web")},
		{"another component", list(server(), budget("b", "app: web, role: cache")), list("info matches-nothing b")},
		{"an operator may make the pods", list(web(), budget("b", "app: web, tier: data"), object("Herd", "herd", "")), list("info matches-nothing b")},
		{"a namesake, and pods named after a resource", list(web(), service("web", "app: herd", "80"), object("Herd", "herd", "")), list("info matches-nothing web")},
		{"a namesake, and only an operator's labels", list(web(), service("web", "example.test/cluster: one", "80")), list("info matches-nothing web")},
		{"a kind whose name ends in List", list(web(), budget("b", "app: web, tier: data"), object("AccessList", "l", "")), list("info matches-nothing b")},
		{"a stale version", list(deployment("web", "app: web, version: v2"), meta(budget("b", "app: web, version: v1"), "labels: {version: v2}")),
			list("warning matches-nothing b web")},
		{"another version's", list(deployment("web", "app: web, version: v2"), meta(budget("b", "app: web, version: v1"), "labels: {version: v1}")),
			list("info matches-nothing b")},
		{"an operator's label", list(web(), budget("b", "app: web, example.test/cluster: one")), list("info matches-nothing b")},
		{"an operator's object", list(web(), under(service("web", "app: web, tier: data", "80"), "Herd", "h", "u")), list("info matches-nothing web")},
		{"an elected role", list(web(), service("web", "app: web, role: master", "80")), list("info matches-nothing web")},
		{"an injected label", list(web(), policy("web", "app: web, security.istio.io/tlsMode: istio")), list("info matches-nothing web")},
		{"a pinned revision", list(web(), service("web", "app: web, pod-template-hash: abc", "80")), list("info matches-nothing web")},
		{"a replica that exists", list(store, service("s", "statefulset.kubernetes.io/pod-name: db-6", "80")), nil},
		{"one that may come", list(store, service("db", "app: db, statefulset.kubernetes.io/pod-name: db-7", "80")), list("info matches-nothing db")},
		{"a Deployment has no pod names", list(web(), service("s", "app: web, statefulset.kubernetes.io/pod-name: web-0", "80")), list("warning matches-nothing s web")},
		{"a peer that clients opt into", list(web(), peer("app: web, web-client: 'true'")), list("info matches-nothing p")},
		{"a peer under the wrong key", list(web(), deployment("api", "app: api"), peer("app.kubernetes.io/name: api")), list("warning matches-nothing p api")},
		{"a contradiction", list(edit(budget("b", "app: web"), "matchLabels", "matchExpressions: [{key: app, operator: DoesNotExist}], matchLabels")),
			list("warning matches-nothing b")},
	}
}
