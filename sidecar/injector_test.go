package sidecar_test

import (
	"strings"
	"testing"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

func TestKnownInjectors(t *testing.T) {
	for _, tt := range []struct{ container, annotation, label, want string }{
		{"istio-proxy", `sidecar.istio.io/status={"containers":["istio-proxy"]}`, "", "Istio"},
		{"linkerd-proxy", "linkerd.io/proxy-version=edge-26.1.1", "", "Linkerd"},
		{"linkerd-debug", "linkerd.io/proxy-version=edge-26.1.1", "", "Linkerd"},
		{"vault-agent", "vault.hashicorp.com/agent-inject-status=injected", "", "Vault"},
		{"cloud-sql-proxy", "", "", "Cloud SQL"},
		{"cloudsql-proxy", "", "", "Cloud SQL"},
		{"csql-demo-db", "cloudsql.cloud.google.com/db=1", "", "Cloud SQL"},
		{"daprd", "", "dapr.io/sidecar-injected=true", "Dapr"},
		{"consul-dataplane", "consul.hashicorp.com/connect-inject-status=injected", "", "Consul"},
		{"consul-dataplane-web", "consul.hashicorp.com/connect-inject-status=injected", "", "Consul"},
		{"kuma-sidecar", "kuma.io/sidecar-injected=true", "", "Kuma"},
		{"otc-container", "", "sidecar.opentelemetry.io/injected=demo.collector", "OpenTelemetry"},
		{"gke-gcsfuse-sidecar", "gke-gcsfuse/volumes=true", "", "gcsfuse"},
		{"gke-gcsfuse-metadata-prefetch", "gke-gcsfuse/volumes=true", "", "gcsfuse"},

		{"istio-proxy", "", "", ""},
		{"istio-proxy", `sidecar.istio.io/status={"containers":null}`, "", ""},
		{"traffic", `sidecar.istio.io/status={"containers":["istio-proxy","traffic"]}`, "", ""}, // As grpc-agent writes it.
		{"vault-agent", "vault.hashicorp.com/agent-inject=true", "", ""},                        // A request is no mark.
		{"csql-import", "", "", ""},
		{"daprd", "dapr.io/sidecar-injected=true", "", ""},
		{"kuma-sidecar", "kuma.io/sidecar-injected=false", "", ""},
		{"linkerd-proxy-tests", "linkerd.io/proxy-version=edge-26.1.1", "", ""},
	} {
		pod := tp.New("Never", tp.Ready(tt.container), tp.Exited("work", 0))
		set := func(pair string) map[string]string {
			key, value, _ := strings.Cut(pair, "=")
			return map[string]string{key: value}
		}
		pod.Annotations, pod.Labels = set(tt.annotation), set(tt.label)
		view := sidecar.Classify(pod, sidecar.NotInjected())
		for c := range view.Containers() {
			injector, _ := c.Injector()
			if stopped := joined(view.ToStop()) == tt.container; injector.Name != tt.want || stopped != (tt.want != "") {
				t.Errorf("%+v: injector %q, to be stopped %t", tt, injector.Name, stopped)
			}
			break
		}
	}
}

func TestOwnInjectorsComeFirst(t *testing.T) {
	istio := sidecar.Injectors()[0]
	istio.Shutdown.Port = 15099
	base := sidecar.NotInjected()
	pod := tp.WithIstio(tp.New("Never", tp.Ready("istio-proxy"), tp.Exited("work", 0)))
	for want, main := range map[int32]sidecar.Main{15099: base.WithInjectors(istio), 15020: base} {
		var got int32
		for c := range sidecar.Classify(pod, main).ToStop() {
			injector, _ := c.Injector()
			got = injector.Shutdown.Port
		}
		if got != want {
			t.Errorf("port %d, want %d", got, want)
		}
	}
}
