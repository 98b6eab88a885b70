//go:build node

package backoff

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/test/backoff/pool"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
)

// eachKindOfTrouble checks the diagnosis of a real pod, and that its pool replaces it only if that says so.
func eachKindOfTrouble(t *testing.T) {
	t.Parallel()
	hungry := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10000")}}
	host := nodeName(t)
	for name, c := range map[string]struct {
		edit             func(*corev1.PodSpec)
		reason           string
		replace, atFault bool
	}{
		"crash loop": {
			edit:   func(s *corev1.PodSpec) { s.Containers[0].Args = []string{"false"} },
			reason: "CrashLoopBackOff", atFault: true,
		},
		"init crash loop": {
			edit:   func(s *corev1.PodSpec) { s.InitContainers = []corev1.Container{node.Shell(t, "init", "exit 3")} },
			reason: "CrashLoopBackOff", atFault: true,
		},
		"absent image": {
			edit: func(s *corev1.PodSpec) {
				s.Containers[0].Image, s.Containers[0].ImagePullPolicy = "localhost/absent:1", corev1.PullNever
			},
			reason: "ErrImageNeverPull", atFault: true,
		},
		"malformed image": {
			edit:   func(s *corev1.PodSpec) { s.Containers[0].Image = "localhost/NOT::valid" },
			reason: "InvalidImageName", atFault: true,
		},
		"missing configuration": {
			edit: func(s *corev1.PodSpec) {
				absent := corev1.LocalObjectReference{Name: "absent"}
				s.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: absent}}}
			},
			reason: "CreateContainerConfigError", atFault: true,
		},
		"unschedulable": {
			edit:   func(s *corev1.PodSpec) { s.Containers[0].Resources = hungry },
			reason: "Unschedulable",
		},
		"gated": {
			edit:   func(s *corev1.PodSpec) { s.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.test/wait"}} },
			reason: "SchedulingGated",
		},
		"pinned to a full node": {
			edit:   func(s *corev1.PodSpec) { s.NodeName, s.Containers[0].Resources = host, hungry },
			reason: "OutOfcpu", replace: true,
		},
		"pinned to the wrong node": {
			edit: func(s *corev1.PodSpec) {
				s.NodeName, s.NodeSelector = host, map[string]string{"example.test/zone": "none"}
			},
			reason: "NodeAffinity", replace: true,
		},
		"failed work": {
			edit:   func(s *corev1.PodSpec) { *s = shell(t, corev1.RestartPolicyNever, "exit 3") },
			reason: "Error", replace: true, atFault: true,
		},
		"no such program": {
			edit: func(s *corev1.PodSpec) {
				s.RestartPolicy, s.Containers[0].Args = corev1.RestartPolicyNever, []string{"/absent"}
			},
			reason: "StartError", replace: true, atFault: true,
		},
		"past its deadline": {
			edit:   func(s *corev1.PodSpec) { s.ActiveDeadlineSeconds = new(int64(1)) },
			reason: "DeadlineExceeded", replace: true, atFault: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := server(t)
			c.edit(&spec)
			r := newRun(t, 1, spec)
			r.Start()

			var got backoff.Diagnosis
			kube.Eventually(t, c.reason, func() bool {
				return slices.ContainsFunc(r.Pods(), func(pod *corev1.Pod) bool {
					got = backoff.Diagnose(pod)
					return got.Reason == c.reason && got.Replace == c.replace
				})
			})
			if t.Log(got.Message); got.WorkloadAtFault != c.atFault || got.Message == "" {
				t.Errorf("got %+v", got)
			}
			r.awaitReason(c.reason)
			if c.replace {
				kube.Eventually(t, "a probe", func() bool { return r.Pool().Status.Pods.State.Probe >= 2 })
			} else if state := r.Pool().Status.Pods.State; state.Next != 1 || state.Strikes != 0 {
				t.Errorf("the pod was replaced or counted as a failure: %+v", state)
			}
		})
	}
}

// aMendedVolume covers the one kind of missing configuration that a pod's status does not show.
func aMendedVolume(t *testing.T) {
	t.Parallel()
	spec := server(t)
	spec.Volumes = []corev1.Volume{{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent"}}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "key", MountPath: "/key"}}
	r := newRun(t, 1, spec)
	r.Start()
	r.awaitReason("ContainerCreating")
	r.Edit(func(spec *pool.Spec) { spec.Template.Spec = server(t) })
	r.awaitReady(1)
}

func (r *run) awaitReason(reason string) {
	r.t.Helper()
	kube.Eventually(r.t, reason+" in the pool's status", func() bool {
		return slices.ContainsFunc(r.Pool().Status.Pods.Reasons, func(c backoff.ReasonCount) bool { return c.Reason == reason })
	})
}

func aDrainIsNoFailure(t *testing.T) {
	t.Parallel()
	r := newRun(t, 3, server(t))
	r.Start()
	r.awaitReady(3)
	ready := time.Now()
	kube.Eventually(t, "the pods to be proven", func() bool { return time.Since(ready) > 30*time.Second })

	for _, pod := range r.Pods() {
		r.Must(r.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{}))
	}
	kube.Eventually(t, "three new pods", func() bool {
		state := r.Pool().Status.Pods.State
		if state.Strikes != 0 {
			t.Fatalf("the drain was counted as a failure: %+v", state)
		}
		return state.Next == 6 && state.Active == 3
	})
}
