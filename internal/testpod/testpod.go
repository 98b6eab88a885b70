// Package testpod builds pods with statuses for the sidecar packages' tests.
package testpod

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Container is a container with its status. Its methods return changed copies.
type Container struct {
	Spec   corev1.Container
	Status *corev1.ContainerStatus

	init, ephemeral bool
}

// Absent returns a regular container that has no status.
func Absent(name string) Container {
	return Container{Spec: corev1.Container{Name: name, Image: name}}
}

func inState(name string, state corev1.ContainerState) Container {
	c := Absent(name)
	c.Status = &corev1.ContainerStatus{Name: name, State: state}
	return c
}

// Waiting returns a regular container that waits for reason.
func Waiting(name, reason string) Container {
	return inState(name, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}})
}

// Running returns a regular container that runs and is not ready.
func Running(name string) Container {
	return inState(name, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
}

// Ready returns a regular container that runs and is ready.
func Ready(name string) Container {
	c := Running(name)
	c.Status.Ready, c.Status.Started = true, new(true)
	return c
}

// Exited returns a regular container that has exited with code.
func Exited(name string, code int32) Container {
	reason := "Error"
	if code == 0 {
		reason = "Completed"
	}
	return ExitedAt(name, code, reason, time.Time{})
}

// ExitedAt is like [Exited], with a reason and a time.
func ExitedAt(name string, code int32, reason string, at time.Time) Container {
	return inState(name, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, FinishedAt: metav1.NewTime(at),
	}})
}

// BackingOff returns a regular container that waits to be restarted after an exit with code.
func BackingOff(name string, code int32) Container {
	c := Waiting(name, "CrashLoopBackOff")
	c.Status.LastTerminationState, c.Status.RestartCount = Exited(name, code).Status.State, 1
	return c
}

// Init makes c a plain init container.
func (c Container) Init() Container {
	c.init = true
	return c
}

// Native makes c a native sidecar.
func (c Container) Native() Container { return c.Init().Policy(corev1.ContainerRestartPolicyAlways) }

// Ephemeral makes c an ephemeral container.
func (c Container) Ephemeral() Container {
	c.ephemeral = true
	return c
}

// Policy gives c a restart policy and rules of its own.
func (c Container) Policy(policy corev1.ContainerRestartPolicy, rules ...corev1.ContainerRestartRule) Container {
	c.Spec.RestartPolicy, c.Spec.RestartPolicyRules = &policy, rules
	return c
}

// With passes c's spec to change.
func (c Container) With(change func(*corev1.Container)) Container {
	change(&c.Spec)
	return c
}

// Rule returns a restart rule.
func Rule(action corev1.ContainerRestartRuleAction, op corev1.ContainerRestartRuleOnExitCodesOperator, codes ...int32) corev1.ContainerRestartRule {
	return corev1.ContainerRestartRule{Action: action, ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: op, Values: codes}}
}

// New returns the running pod demo/work.
func New(policy corev1.RestartPolicy, containers ...Container) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "work", UID: "uid-1", Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{RestartPolicy: policy},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
	for _, c := range containers {
		statuses := &pod.Status.ContainerStatuses
		switch {
		case c.init:
			pod.Spec.InitContainers, statuses = append(pod.Spec.InitContainers, c.Spec), &pod.Status.InitContainerStatuses
		case c.ephemeral:
			e := corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon(c.Spec)}
			pod.Spec.EphemeralContainers, statuses = append(pod.Spec.EphemeralContainers, e), &pod.Status.EphemeralContainerStatuses
		default:
			pod.Spec.Containers = append(pod.Spec.Containers, c.Spec)
		}
		if c.Status != nil {
			*statuses = append(*statuses, *c.Status.DeepCopy())
		}
	}
	return pod
}

// WithIstio gives pod Istio's mark, and returns it.
func WithIstio(pod *corev1.Pod) *corev1.Pod {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "sidecar.istio.io/status",
		`{"initContainers":["istio-init"],"containers":["istio-proxy"],"volumes":["istio-envoy"],"revision":"default"}`)
	return pod
}
