package sidecar_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

func template(names ...string) *corev1.PodTemplateSpec {
	t := &corev1.PodTemplateSpec{}
	for _, name := range names {
		t.Spec.Containers = append(t.Spec.Containers, corev1.Container{Name: name})
	}
	return t
}

func TestMainPicks(t *testing.T) {
	pod := tp.WithIstio(tp.New("Never", tp.Exited("step-init", 0).Init(), tp.Ready("step-mesh").Native(),
		tp.Ready("istio-proxy"), tp.Ready("step-a"), tp.Ready("step-b"), tp.Ready("cloud-sql-proxy"), tp.Ready("other")))
	for name, tt := range map[string]struct {
		main     sidecar.Main
		sidecars string
	}{
		"names, repeated":             {sidecar.Named("step-a", "other", "step-a"), "step-mesh istio-proxy step-b cloud-sql-proxy"},
		"a name outranks an injector": {sidecar.Named("istio-proxy"), "step-mesh step-a step-b cloud-sql-proxy other"},
		"prefix":                      {sidecar.Prefixed("step-"), "step-mesh istio-proxy cloud-sql-proxy other"},
		"predicate":                   {sidecar.Matching(func(c *corev1.Container) bool { return len(c.Image) < 7 }), "step-mesh istio-proxy cloud-sql-proxy"},
		"template":                    {sidecar.FromTemplate(template("step-a", "cloud-sql-proxy")), "step-mesh istio-proxy step-b other"},
		"template customises Istio":   {sidecar.FromTemplate(template("step-a", "istio-proxy")), "step-mesh istio-proxy step-b cloud-sql-proxy other"},
		"not injected":                {sidecar.NotInjected(), "step-mesh istio-proxy cloud-sql-proxy"},
	} {
		view := sidecar.Classify(pod, tt.main)
		if got := joined(view.Sidecars()); got != tt.sidecars {
			t.Errorf("%s: sidecars %q, error %v; want %q", name, got, view.Err(), tt.sidecars)
		}
	}
}

func TestTemplateContainerMadeNative(t *testing.T) {
	pod := tp.WithIstio(tp.New("Never", tp.Ready("istio-proxy").Native(), tp.Exited("work", 0)))
	if view := sidecar.Classify(pod, sidecar.FromTemplate(template("work", "istio-proxy"))); !view.MainDone() {
		t.Errorf("main is not done; error %v", view.Err())
	}
}

func TestRecordReplacesTheTemplatesClaim(t *testing.T) {
	const key = "evenkeel-k8s.github.io/main-containers"
	shared := map[string]string{key: "proxy"}
	pod := tp.New("Never", tp.Absent("a"), tp.Absent("b"))
	pod.Annotations = shared
	sidecar.Record(pod)
	if pod.Annotations[key] != "a,b" || shared[key] != "proxy" {
		t.Errorf("the pod has %v, and its template %v", pod.Annotations, shared)
	}
}

func TestMainIsImmutable(t *testing.T) {
	list, tmpl := []string{"work"}, template("work")
	mains := []sidecar.Main{sidecar.Named(list...), sidecar.FromTemplate(tmpl)}
	list[0], tmpl.Spec.Containers[0].Name = "proxy", "proxy"
	for _, main := range mains {
		if got := joined(sidecar.Classify(tp.New("Never", tp.Ready("work"), tp.Ready("proxy")), main).Sidecars()); got != "proxy" {
			t.Errorf("sidecars are %q", got)
		}
	}
}

func TestMisfitAnswersNothing(t *testing.T) {
	pod := tp.New("Never", tp.Exited("setup", 0).Init(), tp.Exited("work", 0), tp.Ready("proxy"))
	for _, tt := range []struct {
		pod  *corev1.Pod
		main sidecar.Main
		want string
	}{
		{pod, sidecar.Named("work", "extra"), `pod demo/work: spec.containers lacks the main containers ["extra"]`},
		{pod, sidecar.Named("work", "setup"), `["setup"]`},
		{pod, sidecar.Named("a", "b", "c", "d", "e", "f", "g", "work"), `["a" "b" "c" "d" "e" "f" "g"]`},
		{pod, sidecar.Named(), "none of spec.containers is main"},
		{pod, sidecar.Prefixed("step-"), `starts with "step-"`},
		{pod, sidecar.Matching(func(*corev1.Container) bool { return false }), "none of"},
		{pod, sidecar.Matching(nil), "no Main"},
		{pod, sidecar.Main{}, "no Main"},
		{pod, sidecar.FromTemplate(nil), "none of"},
		{pod, sidecar.FromTemplate(template("work", "new")), `["new"]`},
		{pod, sidecar.Recorded(), "call sidecar.Record"},
		{tp.WithIstio(tp.New("Never", tp.Ready("istio-proxy"))), sidecar.NotInjected(), "none of"},
		{&corev1.Pod{}, sidecar.Prefixed(""), "starts with"},
		{nil, sidecar.Named("work"), "nil"},
	} {
		view := sidecar.Classify(tt.pod, tt.main)
		if err := view.Err(); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("error %v, want %s", err, tt.want)
		}
		if askEverything(view) != 0 || view.MainDone() || view.SidecarsReady() {
			t.Errorf("%s: the view has answers", tt.want)
		}
	}
	if view := (sidecar.View{}); askEverything(view) != 0 || view.MainDone() || view.SidecarsReady() {
		t.Error("the zero View has answers")
	}
}
