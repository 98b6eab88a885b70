package sidecar

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Injector describes one sidecar that a product adds to pods. A container is the injector's if it has the name and its
// pod has the mark. Add your own with [Main.WithInjectors].
type Injector struct {
	// Name is the product's name, for messages.
	Name string
	// Container is the sidecar's name. A final "*" stands for any ending.
	Container string
	// Mark is what the injector leaves on the pod. If it is zero, the container's name is enough.
	Mark Mark
	// Shutdown is the request that makes the sidecar exit. It is zero if there is none.
	Shutdown Endpoint
	// StoppedByDriver means that something else ends the sidecar once it is safe to, and nobody else should.
	StoppedByDriver bool
}

// Mark is an annotation or a label; if both are set, either will do. A final "*" in a key stands for any ending.
// The values "" and "false" are no mark.
type Mark struct {
	Annotation, Label string
	// Contains, if set, must be part of the value.
	Contains string
}

// Endpoint is an HTTP request, with no body, to a port on the pod's localhost.
type Endpoint struct {
	// Method is POST if empty.
	Method string
	Port   int32
	// Path starts with a slash.
	Path string
	// Drain is how long the sidecar may go on running after it has answered.
	Drain time.Duration
}

// Injectors returns a copy of the built-in table, which has each product's default ports.
func Injectors() []Injector { return slices.Clone(builtIn[:]) }

// Istio's mark also lists the application's containers when an injection template patches them, as grpc-agent does,
// so it confirms istio-proxy and vouches for no other name.
var builtIn = [...]Injector{
	{
		Name: "Istio", Container: "istio-proxy", Mark: Mark{Annotation: "sidecar.istio.io/status", Contains: `"istio-proxy"`},
		Shutdown: Endpoint{Port: 15020, Path: "/quitquitquit"},
	},
	{
		Name: "Linkerd", Container: "linkerd-proxy", Mark: Mark{Annotation: "linkerd.io/proxy-version"},
		Shutdown: Endpoint{Port: 4191, Path: "/shutdown"},
	},
	{Name: "Linkerd", Container: "linkerd-debug", Mark: Mark{Annotation: "linkerd.io/proxy-version"}},
	{
		Name: "Vault", Container: "vault-agent", Mark: Mark{Annotation: "vault.hashicorp.com/agent-inject-status"},
		Shutdown: Endpoint{Port: 8200, Path: "/agent/v1/quit"},
	},
	{Name: "Cloud SQL", Container: "cloud-sql-proxy", Shutdown: Endpoint{Port: 9091, Path: "/quitquitquit"}},
	{Name: "Cloud SQL", Container: "cloudsql-proxy", Shutdown: Endpoint{Port: 9091, Path: "/quitquitquit"}},
	{
		Name: "Cloud SQL", Container: "csql-*", Mark: Mark{Annotation: "cloudsql.cloud.google.com/*"},
		Shutdown: Endpoint{Port: 9091, Path: "/quitquitquit"},
	},
	{
		Name: "Dapr", Container: "daprd", Mark: Mark{Label: "dapr.io/sidecar-injected"},
		Shutdown: Endpoint{Port: 3500, Path: "/v1.0/shutdown"},
	},
	{
		Name: "Consul", Container: "consul-dataplane", Mark: Mark{Annotation: "consul.hashicorp.com/connect-inject-status"},
		Shutdown: Endpoint{Port: 20600, Path: "/graceful_shutdown", Drain: 30 * time.Second},
	},
	{
		Name: "Consul", Container: "consul-dataplane-*", Mark: Mark{Annotation: "consul.hashicorp.com/connect-inject-status"},
		Shutdown: Endpoint{Port: 20600, Path: "/graceful_shutdown", Drain: 30 * time.Second},
	},
	{Name: "Kuma", Container: "kuma-sidecar", Mark: Mark{Annotation: "kuma.io/sidecar-injected"}},
	{Name: "OpenTelemetry", Container: "otc-container", Mark: Mark{Label: "sidecar.opentelemetry.io/injected"}},
	{Name: "gcsfuse", Container: "gke-gcsfuse-sidecar", Mark: Mark{Annotation: "gke-gcsfuse/volumes"}, StoppedByDriver: true},
	{Name: "gcsfuse", Container: "gke-gcsfuse-metadata-prefetch", Mark: Mark{Annotation: "gke-gcsfuse/volumes"}, StoppedByDriver: true},
}

// findInjector returns the first row of extra, then of the built-in table, that claims the container, or nil.
func findInjector(extra []Injector, pod *corev1.Pod, name string) *Injector {
	for _, table := range [...][]Injector{extra, builtIn[:]} {
		for i := range table {
			if row := &table[i]; matches(row.Container, name) && row.Mark.on(pod) {
				return row
			}
		}
	}
	return nil
}

func matches(pattern, s string) bool {
	if last := len(pattern) - 1; last >= 0 && pattern[last] == '*' {
		return strings.HasPrefix(s, pattern[:last])
	}
	return s == pattern
}

func (m *Mark) on(pod *corev1.Pod) bool {
	return *m == Mark{} || m.in(pod.Annotations, m.Annotation) || m.in(pod.Labels, m.Label)
}

func (m *Mark) in(set map[string]string, pattern string) bool {
	if !strings.HasSuffix(pattern, "*") {
		return m.accepts(set[pattern])
	}
	for key, value := range set {
		if matches(pattern, key) && m.accepts(value) {
			return true
		}
	}
	return false
}

func (m *Mark) accepts(value string) bool {
	return value != "" && !strings.EqualFold(value, "false") && strings.Contains(value, m.Contains)
}
