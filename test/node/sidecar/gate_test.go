//go:build node

package sidecar

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
)

// slowProxy becomes ready four seconds after it starts. The pod's containers share /dev/shm.
func slowProxy(t *testing.T) corev1.Container {
	proxy := node.Shell(t, "proxy", "sleep 4; touch /dev/shm/proxy-up; "+node.Cooperative)
	proxy.ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "-e", "/dev/shm/proxy-up"}}},
		PeriodSeconds: 1, TimeoutSeconds: 10,
	}
	return proxy
}

// tend sends the gate's patch, if it has one, and returns when to look again.
func (r *run) tend(gate sidecar.Gate) (patched bool, again time.Duration) {
	patch, again := gate.Patch(r.view(), time.Now())
	if patch != nil {
		if _, err := r.pods.Patch(r.Context(), r.pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			r.Fatal(err)
		}
	}
	return patch != nil, again
}

func TestMainWaitsForSlowSidecar(t *testing.T) {
	t.Parallel()
	native := func(pod *corev1.Pod) {
		proxy := slowProxy(t)
		proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = []corev1.Container{proxy}
	}
	for name, tt := range map[string]struct {
		gate   *sidecar.Gate
		inject func(*corev1.Pod)
		code   int
	}{
		"regular":            {&sidecar.Gate{}, adding(slowProxy(t)), 0},
		"native":             {&sidecar.Gate{}, native, 0},
		"own settings":       {&sidecar.Gate{Annotation: "tekton.dev/ready", Value: "READY", Path: "/tekton/$(HOME)/ready"}, adding(slowProxy(t)), 0},
		"fails with no gate": {nil, native, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pod := workPod(t, "Never", "test -e /dev/shm/proxy-up")
			pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "HOME", Value: "expanded"}}
			if tt.gate != nil {
				if err := tt.gate.Hold(pod, sidecar.Recorded()); err != nil {
					t.Fatal(err)
				}
			}
			r := start(t, pod, tt.inject)
			r.until("main to be done", func() bool {
				if tt.gate != nil {
					r.tend(*tt.gate)
				}
				return r.view().MainDone()
			})
			r.wantOutcome(tt.code)
		})
	}
}

func TestNudgesEndWhenMainStarts(t *testing.T) {
	t.Parallel()
	var gate sidecar.Gate
	pod := workPod(t, "Never", node.Cooperative)
	// This would kill main at the gate, but for the startup probe.
	pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "-s", "/evenkeel/gate/ready"}}},
		PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 1,
	}
	if err := gate.Hold(pod, sidecar.Recorded()); err != nil {
		t.Fatal(err)
	}
	r := start(t, pod, adding(slowProxy(t)))
	var opened bool
	r.until("the nudges to end", func() bool {
		patched, again := r.tend(gate)
		opened = opened || patched
		return opened && again == 0
	})
	if work := r.container("work"); work.Status.State.Running == nil || !*work.Status.Started {
		t.Error(work)
	}
}

func TestWaitingIsHopelessAndHeldPodDeletesPromptly(t *testing.T) {
	t.Parallel()
	pod := workPod(t, "Never", "true")
	pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
	if err := (sidecar.Gate{}).Hold(pod, sidecar.Recorded()); err != nil {
		t.Fatal(err)
	}
	r := start(t, pod, adding(node.Shell(t, "proxy", "exit 7")))
	r.until("the proxy to fail while main waits", func() bool {
		_, hopeless := r.view().Hopeless()
		return hopeless && r.container("work").State == sidecar.StateNotReady
	})
	r.delete() // It fails long before the grace period ends.
}
