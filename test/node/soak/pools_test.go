//go:build node

package soak

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
	"github.com/evenkeel-k8s/evenkeel/test/internal/operator"
)

// The lasting pools. The first three get the sidecar of their name.
const (
	meshed    = "meshed"    // Its sidecar quits on Istio's endpoint.
	signalled = "signalled" // Its sidecar exits 143 on SIGTERM, which fails the pod.
	deaf      = "deaf"      // Its sidecar cannot be stopped.
	steady    = "steady"    // Its workers never end, its template has the operator's labels, and it has a rival.
	moody     = "moody"     // Its template is broken and repaired.
	doomed    = "doomed"    // The node rejects all its pods.
	taken     = "taken"     // A foreign ConfigMap has its name.
)

const (
	// sidecarLabel asks the injector for a sidecar.
	sidecarLabel = "soak.example/sidecar"
	// spellLabel says which of a pool's templates a pod was made from.
	spellLabel = "soak.example/spell"
	// brokenLabel marks a template whose pods cannot work.
	brokenLabel = "soak.example/broken"
)

// A spell is the time for which a pool had one template.
type spell struct {
	replicas   int
	broken     bool
	start, end time.Time
	// disturbed counts the pods that the soak deleted meanwhile, each of which is replaced.
	disturbed int
}

func injector(t *testing.T) func(*corev1.Pod) {
	istio := node.Istio(t)
	agents := map[string]corev1.Container{
		signalled: node.Shell(t, "agent", `trap 'exit 143' TERM; sleep 100000 & wait`),
		deaf:      node.Shell(t, "agent", node.Deaf),
	}
	return func(pod *corev1.Pod) {
		if agent, ok := agents[pod.Labels[sidecarLabel]]; ok {
			pod.Spec.Containers = append(pod.Spec.Containers, agent)
		} else if pod.Labels[sidecarLabel] == meshed {
			istio(pod)
		}
	}
}

func (s *soak) spec(replicas int32, script string) operator.Spec {
	return operator.Spec{Replicas: replicas, Config: map[string]string{"level": "0"}, Template: corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}},
		Spec:       corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{node.Shell(s.t, "main", script)}},
	}}
}

// specsFor returns the lasting pools, with this script for those that get a sidecar.
func (s *soak) specsFor(script string) map[string]operator.Spec {
	specs := map[string]operator.Spec{
		meshed: s.spec(2, script), signalled: s.spec(2, script), deaf: s.spec(1, script),
		steady: s.spec(3, node.Cooperative), moody: s.spec(3, script), doomed: s.spec(1, script), taken: s.spec(1, node.Cooperative),
	}
	for _, name := range []string{meshed, signalled, deaf} {
		specs[name].Template.Labels[sidecarLabel] = name
	}
	maps.Copy(specs[steady].Template.Labels, map[string]string{operator.OwnedLabel: "helm", operator.PoolLabel: meshed})
	return specs
}

func (s *soak) idleSpecs() map[string]operator.Spec { return s.specsFor(node.Cooperative) }

func (s *soak) busySpecs() map[string]operator.Spec {
	specs := s.specsFor("sleep 4")
	specs[doomed] = breakages[0](s.spec(50, "true"))
	return specs
}

func breaking(change func(*corev1.PodSpec)) func(operator.Spec) operator.Spec {
	return func(spec operator.Spec) operator.Spec {
		spec.Template = *spec.Template.DeepCopy()
		spec.Template.Labels[brokenLabel] = "true"
		change(&spec.Template.Spec)
		return spec
	}
}

// breakages make pods that the node rejects, that fail, that never start, and that the API server refuses.
var breakages = []func(operator.Spec) operator.Spec{
	breaking(func(pod *corev1.PodSpec) {
		pod.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "kernel.msgmax", Value: "65536"}}}
	}),
	breaking(func(pod *corev1.PodSpec) { pod.Containers[0].Args = []string{"false"} }),
	breaking(func(pod *corev1.PodSpec) {
		pod.Containers[0].Image, pod.Containers[0].ImagePullPolicy = "localhost/absent:1", corev1.PullNever
	}),
	breaking(func(pod *corev1.PodSpec) { pod.Containers[0].Name = "Not_Valid" }),
}

// setSpecs creates or changes each pool whose template is to change. No rolling update replaces a worker that never
// ends, so it deletes those.
func (s *soak) setSpecs(specs map[string]operator.Spec) {
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		spec := specs[name]
		old, exists := s.specs[name]
		spec.Template.Labels[spellLabel] = old.Template.Labels[spellLabel]
		if exists && equality.Semantic.DeepEqual(old.Template, spec.Template) {
			continue
		}
		s.begin(name, spec)
		if !exists || !slices.Contains(old.Template.Spec.Containers[0].Args, node.Cooperative) {
			continue
		}
		for _, pod := range s.Pods()[name] {
			if pod.Labels[spellLabel] != s.specs[name].Template.Labels[spellLabel] {
				s.deletePod(pod)
			}
		}
	}
}

// begin starts a new spell for a pool.
func (s *soak) begin(name string, spec operator.Spec) {
	old, exists := s.specs[name]
	key := fmt.Sprint(name, "-", len(s.spells))
	spec.Template.Labels = maps.Clone(spec.Template.Labels)
	spec.Template.Labels[spellLabel] = key
	s.spells[key] = &spell{replicas: int(spec.Replicas), broken: spec.Template.Labels[brokenLabel] != "", start: time.Now()}
	s.specs[name] = spec
	s.witness.allow(key, int(spec.Replicas))
	if !exists {
		s.Must(s.CreatePool(name, spec))
		return
	}
	s.SetSpec(name, spec)
	s.spells[old.Template.Labels[spellLabel]].end = time.Now()
}

func (s *soak) deletePod(pod *corev1.Pod) {
	s.witness.excuse(pod)
	s.spells[s.specs[operator.PoolOf(pod)].Template.Labels[spellLabel]].disturbed++
	s.Must(client.IgnoreNotFound(s.Delete(s.t.Context(), pod)))
}
