// Package restart says whether a container will run again, by the kubelet's rules.
package restart

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/byname"
)

// Kind is the list of the pod's spec that a container is in.
type Kind uint8

// The kinds of container. Init includes native sidecars.
const (
	Regular Kind = iota
	Init
	Ephemeral
)

// Action is what the kubelet does about an exit.
type Action uint8

const (
	// None leaves the container ended.
	None Action = iota
	// Container starts the container again.
	Container
	// All starts the whole pod over, finished containers included.
	All
)

// reasonAll is the kubelet's reason on a container that it removed to start the pod over.
const reasonAll = "RestartingAllContainers"

// Native reports whether c is a native sidecar. On a regular container, the same policy means no such thing.
func Native(c *corev1.Container, kind Kind) bool {
	return kind == Init && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// OnExit returns what follows when c exits with code in a live pod. The first matching restart rule decides, then the
// container's policy, then the pod's, which is Always if unset.
func OnExit(spec *corev1.PodSpec, c *corev1.Container, kind Kind, code int32) Action {
	action := byRules(c, code)
	switch {
	case kind == Ephemeral:
		return None
	case action == All:
		return All
	case kind == Init && code == 0 && !Native(c, kind):
		return None
	case action == Container:
		return Container
	}
	policy := spec.RestartPolicy
	if c.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*c.RestartPolicy)
	}
	if policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && code == 0 {
		return None
	}
	return Container
}

// MayStartOver reports whether some exit of c would start the whole pod over.
func MayStartOver(c *corev1.Container) bool {
	return slices.ContainsFunc(c.RestartPolicyRules, func(rule corev1.ContainerRestartRule) bool {
		return rule.Action == corev1.ContainerRestartRuleActionRestartAllContainers
	})
}

// byRules returns None if no rule matches.
func byRules(c *corev1.Container, code int32) Action {
	for i := range c.RestartPolicyRules {
		rule := &c.RestartPolicyRules[i]
		if rule.ExitCodes == nil {
			continue
		}
		matching := corev1.ContainerRestartRuleOnExitCodesOpNotIn
		if slices.Contains(rule.ExitCodes.Values, code) {
			matching = corev1.ContainerRestartRuleOnExitCodesOpIn
		}
		if rule.ExitCodes.Operator != matching {
			continue
		}
		if rule.Action == corev1.ContainerRestartRuleActionRestartAllContainers {
			return All
		}
		return Container
	}
	return None
}

// Pod is what a pod as a whole means for each of its containers.
type Pod struct {
	spec *corev1.PodSpec

	// Finished means that the phase is Succeeded or Failed: nothing runs, whatever the statuses still say.
	Finished bool
	// Closed means that the kubelet starts no more containers: the pod has finished, is being deleted, or has a
	// FailedInit.
	Closed bool
	// StartingOver means that a RestartAllContainers rule has fired, and every container will run again.
	StartingOver bool
	// FailedInit is the status of a plain init container that failed and will not be retried, or nil.
	FailedInit *corev1.ContainerStatus
}

// Of reads pod, in linear time.
func Of(pod *corev1.Pod) Pod {
	p := Pod{spec: &pod.Spec, Finished: pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed}
	p.readExits(pod.Spec.InitContainers, Init, pod.Status.InitContainerStatuses)
	p.readExits(pod.Spec.Containers, Regular, pod.Status.ContainerStatuses)
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.AllContainersRestarting && c.Status == corev1.ConditionTrue {
			p.StartingOver = true
		}
	}
	p.Closed = p.Finished || pod.DeletionTimestamp != nil
	p.StartingOver = p.StartingOver && !p.Closed
	if p.StartingOver {
		p.FailedInit = nil
	}
	p.Closed = p.Closed || p.FailedInit != nil
	return p
}

// readExits looks for the exits that decide for the whole pod.
func (p *Pod) readExits(containers []corev1.Container, kind Kind, list []corev1.ContainerStatus) {
	statuses := byname.Statuses{List: list}
	for i := range containers {
		c := &containers[i]
		if kind == Regular && len(c.RestartPolicyRules) == 0 {
			continue
		}
		status := statuses.Find(c.Name, i)
		if status == nil || status.State.Terminated == nil {
			continue
		}
		exit := status.State.Terminated
		switch action := OnExit(p.spec, c, kind, exit.ExitCode); {
		case action == All:
			p.StartingOver = true
		case action == None && kind == Init && exit.ExitCode != 0 && exit.Reason != reasonAll && p.FailedInit == nil:
			p.FailedInit = status
		}
	}
}

// MayRun reports whether c is running, or is yet to be started or restarted. A nil status is that of a container that
// has not started. An exit that is still to come, and might start the pod over, does not count.
func (p *Pod) MayRun(c *corev1.Container, kind Kind, status *corev1.ContainerStatus) bool {
	switch {
	case p.Finished:
		return false
	case status != nil && status.State.Running != nil:
		return true
	case p.Closed:
		// A container that shows no exit in a deleted pod may have started since. The final phase will tell.
		return p.FailedInit == nil && LastExit(status) == nil
	case status == nil || status.State.Terminated == nil:
		// Whatever its last exit was, the kubelet shows a container as waiting only if it means to start it.
		return true
	case kind == Ephemeral:
		return false
	}
	exit := status.State.Terminated
	return p.StartingOver || exit.Reason == reasonAll || OnExit(p.spec, c, kind, exit.ExitCode) != None
}

// LastExit returns the exit of a container that has ended or is waiting to run again, and otherwise nil.
func LastExit(status *corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	switch {
	case status == nil || status.State.Running != nil:
		return nil
	case status.State.Terminated != nil:
		return status.State.Terminated
	}
	return status.LastTerminationState.Terminated
}
