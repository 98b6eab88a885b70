package sidecar

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/restart"
)

// Role is what a container is for. The zero Role is that of the zero [Container].
type Role uint8

const (
	// RoleMain does the pod's work.
	RoleMain Role = iota + 1
	// RoleNativeSidecar is an init container with restartPolicy Always. The kubelet stops it.
	RoleNativeSidecar
	// RoleSidecar is a regular container that is not main. It keeps the pod alive until someone stops it.
	RoleSidecar
	// RoleInit is a plain init container, which runs to its end before main starts.
	RoleInit
	// RoleEphemeral is a debug container.
	RoleEphemeral
)

func (r Role) String() string {
	return enumName(r, "main", "native sidecar", "regular sidecar", "init", "ephemeral")
}

// State is how far a container has got. The zero State is that of the zero [Container].
type State uint8

const (
	// StatePending is a container that has not started yet, or has no status yet.
	StatePending State = iota + 1
	// StateNotReady is a container that runs, and has not passed its probes.
	StateNotReady
	// StateReady is a container that runs and is ready.
	StateReady
	// StateRestarting is a container that will be started again.
	StateRestarting
	// StateSucceeded is a container that exited 0 and will not run again.
	StateSucceeded
	// StateFailed is a container that will not run again, and exited with another code or was lost with its pod.
	StateFailed
)

func (s State) String() string {
	return enumName(s, "pending", "not ready", "ready", "restarting", "succeeded", "failed")
}

// ended reports whether the container will never run again.
func (s State) ended() bool { return s >= StateSucceeded }

func enumName[T ~uint8](value T, names ...string) string {
	if value == 0 || int(value) > len(names) {
		return "unknown"
	}
	return names[value-1]
}

func stateOf(pod *corev1.Pod, fate *restart.Pod, c *corev1.Container, kind restart.Kind, status *corev1.ContainerStatus) State {
	exit := restart.LastExit(status)
	if !fate.MayRun(c, kind, status) {
		// A pod succeeds only if each of its containers did, even if their statuses are gone.
		if exit != nil && exit.ExitCode == 0 || exit == nil && pod.Status.Phase == corev1.PodSucceeded {
			return StateSucceeded
		}
		return StateFailed
	}
	switch running := status != nil && status.State.Running != nil; {
	case exit != nil, running && fate.StartingOver && kind != restart.Ephemeral:
		return StateRestarting
	case !running:
		return StatePending
	case status.Ready:
		return StateReady
	}
	return StateNotReady
}

// verdict is the ground for a role.
type verdict uint8

const (
	named verdict = iota + 1
	prefixed
	matched
	submitted
	notInjected
	notMain
	added
	injected
	native
	plainInit
	ephemeral
)

var verdicts = [...]struct {
	role   Role
	reason string
}{
	named:       {RoleMain, "it is named as main"},
	prefixed:    {RoleMain, "its name has main's prefix"},
	matched:     {RoleMain, "main's predicate accepts it"},
	submitted:   {RoleMain, "it was in the pod as submitted"},
	notInjected: {RoleMain, "no known injector claims it"},
	notMain:     {RoleSidecar, "it is not one of the main containers"},
	added:       {RoleSidecar, "it was added after the pod was submitted"},
	injected:    {RoleSidecar, "a known injector claims it"},
	native:      {RoleNativeSidecar, "it is an init container with restartPolicy Always"},
	plainInit:   {RoleInit, "it is an init container that runs to its end"},
	ephemeral:   {RoleEphemeral, "it is an ephemeral container"},
}

// Container is one container of a classified pod.
type Container struct {
	Name string
	// Spec and Status point into the pod, and are read-only. Status is nil if the pod has none for this container.
	Spec   *corev1.Container
	Status *corev1.ContainerStatus
	Role   Role
	State  State

	verdict   verdict
	pod       *corev1.Pod
	injectors []Injector
}

// Injector returns the known injector that claims the container, if any.
func (c Container) Injector() (Injector, bool) {
	if c.pod != nil {
		if injector := findInjector(c.injectors, c.pod, c.Name); injector != nil {
			return *injector, true
		}
	}
	return Injector{}, false
}

// RoleReason says in words why the container has its role.
func (c Container) RoleReason() string { return verdicts[c.verdict].reason }

// StateReason says why the container is in its state: the kubelet's reason, such as ImagePullBackOff, if it gave one,
// and otherwise a few words. It is empty for a container that is ready.
func (c Container) StateReason() string {
	switch status := c.Status; {
	case c.State == StateReady || c.pod == nil:
		return ""
	case c.State.ended():
		if exit := restart.LastExit(status); exit != nil {
			return cmp.Or(exit.Reason, "it exited")
		}
		return cmp.Or(c.pod.Status.Reason, "the pod ended")
	case status == nil:
		return "it has no status yet"
	case status.State.Terminated != nil:
		return cmp.Or(status.State.Terminated.Reason, "it exited")
	case status.State.Waiting != nil && status.State.Waiting.Reason != "":
		return status.State.Waiting.Reason
	case status.State.Running == nil:
		return "it has not started"
	case c.State == StateRestarting:
		return "the whole pod is starting over"
	case c.Spec.StartupProbe != nil && !started(status):
		return "its startup probe has not passed"
	case c.Spec.ReadinessProbe != nil:
		return "its readiness probe has not passed"
	}
	return "the kubelet has not marked it ready"
}

func started(status *corev1.ContainerStatus) bool {
	return status != nil && status.Started != nil && *status.Started
}

// String describes the container for a message, as in "istio-proxy (regular sidecar, Istio) is pending: ErrImagePull".
func (c Container) String() string {
	kind := c.Role.String()
	if injector, ok := c.Injector(); ok {
		kind += ", " + injector.Name
	}
	verb := "is"
	if c.State.ended() {
		verb = "has"
	}
	s := fmt.Sprintf("%s (%s) %s %s", c.Name, kind, verb, c.State)
	if reason := c.StateReason(); reason != "" {
		s += ": " + reason
	}
	if exit := restart.LastExit(c.Status); exit != nil && exit.ExitCode != 0 {
		s += fmt.Sprintf(", exit code %d", exit.ExitCode)
	}
	return s
}
