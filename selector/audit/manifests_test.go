package audit_test

import (
	"fmt"
	"strings"
)

// These functions write one-line manifests. Labels and other parts are YAML in flow style, without the braces.

func list(items ...string) []string { return items }

func edit(manifest, old, replacement string) string {
	if !strings.Contains(manifest, old) {
		panic(fmt.Sprintf("no %q in %s", old, manifest))
	}
	return strings.Replace(manifest, old, replacement, 1)
}

func apiVersion(kind string) string {
	switch kind {
	case "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet":
		return "apps/v1"
	case "Job", "CronJob":
		return "batch/v1"
	case "Pod", "Service", "ReplicationController", "Namespace":
		return "v1"
	case "PodDisruptionBudget":
		return "policy/v1"
	case "HorizontalPodAutoscaler":
		return "autoscaling/v2"
	case "VerticalPodAutoscaler":
		return "autoscaling.k8s.io/v1"
	case "NetworkPolicy":
		return "networking.k8s.io/v1"
	case "ServiceMonitor", "PodMonitor":
		return "monitoring.coreos.com/v1"
	case "Rollout":
		return "argoproj.io/v1alpha1"
	case "Certificate":
		return "cert-manager.io/v1"
	}
	return "example.test/v1"
}

func object(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, }, spec: {%s}}", apiVersion(kind), kind, name, spec)
}

func meta(manifest, more string) string {
	return edit(manifest, "metadata: {", "metadata: {"+more+", ")
}
func spec(manifest, more string) string { return edit(manifest, "spec: {", "spec: {"+more+", ") }
func status(manifest, s string) string  { return edit(manifest, "spec: {", "status: {"+s+"}, spec: {") }

func podSpec(manifest, more string) string {
	return edit(manifest, "containers:", more+", containers:")
}

func under(manifest, kind, name, uid string) string {
	return meta(manifest, fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %q, controller: true}]", apiVersion(kind), kind, name, uid))
}

func ignoring(manifest, rules string) string {
	return meta(manifest, fmt.Sprintf("annotations: {evenkeel-k8s.github.io/audit-ignore: %q}", rules))
}

const (
	httpPort   = ", ports: [{name: http, containerPort: 8080}]"
	containers = "containers: [{name: main, image: 'main:1'" + httpPort + "}]"
)

func portless(manifest string) string { return edit(manifest, httpPort, "") }

func running(manifest, program string) string {
	return edit(manifest, "name: main, image: 'main:1'", fmt.Sprintf("name: %s, image: '%[1]s:1'", program))
}

func template(labels string) string {
	return "template: {metadata: {labels: {" + labels + "}}, spec: {" + containers + "}}"
}

func workload(kind, name, selects, labels string) string {
	return object(kind, name, "selector: {matchLabels: {"+selects+"}}, "+template(labels))
}

func deployment(name, labels string) string { return workload("Deployment", name, labels, labels) }
func job(name, labels string) string        { return portless(object("Job", name, template(labels))) }

func cronJob(name, labels string) string {
	return portless(object("CronJob", name, "jobTemplate: {spec: {"+template(labels)+"}}"))
}

func pod(name, labels string) string {
	return meta(object("Pod", name, containers), "labels: {"+labels+"}")
}

func service(name, selects, targetPort string) string {
	return object("Service", name, "selector: {"+selects+"}, ports: [{name: web, port: 80, targetPort: "+targetPort+"}]")
}

func budget(name, selects string) string {
	return object("PodDisruptionBudget", name, "maxUnavailable: 1, selector: {matchLabels: {"+selects+"}}")
}

func hpa(name, target string) string {
	return object("HorizontalPodAutoscaler", name, "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "+target+"}")
}

func vpa(name, kind, target string) string {
	return object("VerticalPodAutoscaler", name, fmt.Sprintf("targetRef: {apiVersion: %s, kind: %s, name: %s}", apiVersion(kind), kind, target))
}

func policy(name, selects string) string {
	return object("NetworkPolicy", name, "podSelector: {matchLabels: {"+selects+"}}")
}

func monitor(name, selects, endpoint string) string {
	return object("ServiceMonitor", name, "selector: {matchLabels: {"+selects+"}}, endpoints: [{"+endpoint+"}]")
}

func podMonitor(name, selects, endpoint string) string {
	return object("PodMonitor", name, "selector: {matchLabels: {"+selects+"}}, podMetricsEndpoints: [{"+endpoint+"}]")
}

func repelling(manifest, term string) string {
	return podSpec(manifest, "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, "+term+"}]}}")
}
