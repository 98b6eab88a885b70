package backoff

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/byname"
	"github.com/evenkeel-k8s/evenkeel/internal/oneline"
	"github.com/evenkeel-k8s/evenkeel/internal/restart"
)

// Diagnosis says why a pod is not running. It is zero for a pod that is ready and has no trouble.
type Diagnosis struct {
	// Replace means that the pod has finished or is being deleted. It is false while the kubelet or the scheduler is
	// still trying, since another pod would fare no better.
	Replace bool
	// WorkloadAtFault means that the pod's spec or program is the likely cause, and not its node or the cluster. It is
	// a judgement for messages, and plays no part in throttling.
	WorkloadAtFault bool
	// Reason is one word, Kubernetes' own where it gives one, such as SysctlForbidden or ImagePullBackOff.
	Reason string
	// Message is for people. It quotes the cluster's message as one printable line of bounded length.
	Message string
}

// Diagnose reads the pod's status. The reason is the first of these that is present:
//
//  1. status.reason, as on a rejected or evicted pod;
//  2. the reason of a DisruptionTarget condition;
//  3. Terminating, if the pod is being deleted;
//  4. the scheduler's reason;
//  5. the trouble of an init container, then of another container;
//  6. what the pod is waiting for, or how it ended.
//
// A container that has exited and will be restarted is in CrashLoopBackOff, even in the seconds before the kubelet
// says so. A nil pod has a zero diagnosis.
func Diagnose(pod *corev1.Pod) Diagnosis {
	if pod == nil {
		return Diagnosis{}
	}
	f := examine(pod)
	if f.ready && f.reason == "" {
		f.cause = containerTrouble(pod)
	}
	return Diagnosis{Replace: f.ended, WorkloadAtFault: f.atFault, Reason: f.reason, Message: f.message()}
}

// A finding is a diagnosis before it is put into words, which is cheap enough to make for every pod in every pass.
type finding struct {
	cause
	ended     bool // The pod no longer holds a replica's place.
	ready     bool
	disrupted bool // Something outside is taking the pod away.
}

type cause struct {
	reason, detail string
	container      string
	exit           *corev1.ContainerStateTerminated
	atFault        bool
	trouble        trouble
}

// trouble is how bad a cause is for a pod that has not ended, from least to most.
type trouble uint8

const (
	waiting trouble = iota // It should pass by itself.
	broken                 // It will not be tried again in this pod.
	stuck                  // It is tried again and again.
)

// examine takes a ready pod at its word, and does not read its containers' statuses.
func examine(pod *corev1.Pod) finding {
	var disruption, unscheduled, readiness *corev1.PodCondition
	for i := range pod.Status.Conditions {
		switch c := &pod.Status.Conditions[i]; {
		case c.Type == corev1.PodReady:
			readiness = c
		case c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue:
			disruption = c
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse:
			unscheduled = c
		}
	}
	status, deleted := &pod.Status, pod.DeletionTimestamp != nil
	f := finding{ended: deleted || finished(pod), disrupted: disruption != nil}
	f.ready = !f.ended && isReady(pod, readiness)

	switch {
	case status.Reason != "":
		f.cause = cause{reason: status.Reason, detail: status.Message, trouble: broken}
		f.atFault = disruption == nil && blamesWorkload(status)
	case disruption != nil:
		f.cause = cause{reason: cmp.Or(disruption.Reason, string(disruption.Type)), detail: disruption.Message}
	case deleted:
		f.cause = cause{reason: "Terminating", detail: "the pod is being deleted"}
	case unscheduled != nil && !f.ended:
		f.cause = cause{reason: cmp.Or(unscheduled.Reason, corev1.PodReasonUnschedulable), detail: unscheduled.Message}
	case status.Phase == corev1.PodSucceeded:
		f.cause = cause{reason: "Completed", detail: "the pod ran to its end"}
	case !f.ready:
		if f.cause = containerTrouble(pod); f.reason == "" {
			f.cause = unready(pod, readiness)
		}
	}
	return f
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func isReady(pod *corev1.Pod, readiness *corev1.PodCondition) bool {
	if readiness != nil {
		return readiness.Status == corev1.ConditionTrue
	}
	for i := range pod.Status.ContainerStatuses {
		if !pod.Status.ContainerStatuses[i].Ready {
			return false
		}
	}
	return pod.Status.Phase == corev1.PodRunning && len(pod.Status.ContainerStatuses) > 0
}

// blamesWorkload judges status.reason. Reasons that depend on the node that was picked, such as OutOfcpu and
// NodeAffinity, and reasons that we do not know, are not held against the workload.
func blamesWorkload(status *corev1.PodStatus) bool {
	switch status.Reason {
	case "SysctlForbidden", "AppArmor", "DeadlineExceeded", "SMTAlignmentError", "PodOSNotSupported",
		"PodOSSelectorNodeLabelDoesNotMatch", "InitContainerRestartPolicyForbidden", "PodFeatureUnsupported",
		"SupplementalGroupsPolicyNotSupported", "PodLevelResourcesNotSupported":
		return true
	case reasonEvicted:
		// Node pressure sets DisruptionTarget, and a rejection leaves no statuses. What remains is the pod's own limit.
		return len(status.ContainerStatuses)+len(status.InitContainerStatuses) > 0
	}
	return false
}

const (
	reasonEvicted   = "Evicted"
	reasonOOMKilled = "OOMKilled"
)

// containerTrouble returns the worst trouble among the init containers, or else among the others. A native
// sidecar that was still being retried when the pod finished is not what finished it.
func containerTrouble(pod *corev1.Pod) cause {
	first := worstOf(pod, restart.Init, pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
	if first.reason != "" && (first.trouble == broken || !finished(pod)) {
		return first
	}
	return cmp.Or(worstOf(pod, restart.Regular, pod.Spec.Containers, pod.Status.ContainerStatuses), first)
}

func worstOf(pod *corev1.Pod, kind restart.Kind, containers []corev1.Container, list []corev1.ContainerStatus) cause {
	var worst cause
	rules := restart.Of(pod)
	statuses := byname.Statuses{List: list}
	for i := range containers {
		container := &containers[i]
		status := statuses.Find(container.Name, i)
		if status == nil || status.State.Running != nil {
			continue
		}
		var c cause
		switch exit := status.State.Terminated; {
		case exit == nil:
			c = whyWaiting(status)
		case rules.MayRun(container, kind, status):
			if exit.ExitCode != 0 || !rules.StartingOver {
				c = cause{reason: "CrashLoopBackOff", exit: exit, atFault: true, trouble: stuck}
			}
		case exit.ExitCode != 0 && !restart.Native(container, kind): // The kubelet kills native sidecars at the end.
			c = cause{reason: cmp.Or(exit.Reason, "Error"), detail: exit.Message, exit: exit, trouble: broken}
			c.atFault = exit.Reason != "ContainerStatusUnknown"
		}
		if c.reason != "" && (worst.reason == "" || c.outranks(&worst, rules.Finished)) {
			worst, worst.container = c, container.Name
		}
	}
	return worst
}

// outranks puts first what the workload can mend. What ended a finished pod is an exit, not a wait. Of two exits, the
// later may be that of a sidecar which was stopped, as may a death by signal within the same second.
func (c *cause) outranks(other *cause, finished bool) bool {
	if finished && (c.trouble == broken) != (other.trouble == broken) {
		return c.trouble == broken
	}
	if c.atFault != other.atFault || c.trouble != broken || other.trouble != broken {
		return c.atFault && !other.atFault
	}
	if a, b := &c.exit.FinishedAt, &other.exit.FinishedAt; !a.IsZero() && !b.IsZero() && !a.Equal(b) {
		return a.Before(b)
	}
	return other.exit.ExitCode > 128 && other.reason != reasonOOMKilled && (c.exit.ExitCode <= 128 || c.reason == reasonOOMKilled)
}

// whyWaiting returns no reason for a container that is merely starting.
func whyWaiting(status *corev1.ContainerStatus) cause {
	wait := status.State.Waiting
	if wait == nil {
		return cause{}
	}
	c := cause{reason: wait.Reason, detail: wait.Message}
	switch wait.Reason {
	case "", "ContainerCreating", "PodInitializing", "RestartingAllContainers":
		return cause{}
	case "CrashLoopBackOff":
		c.atFault, c.exit = true, restart.LastExit(status)
	case "ErrImagePull", "ImagePullBackOff":
		c.atFault = !mentions(wait.Message, "pull QPS exceeded", "toomanyrequests", "Too Many Requests", "i/o timeout",
			"TLS handshake timeout", "connection refused", "connection reset", "deadline exceeded", "no space left",
			"Internal Server Error", "Bad Gateway", "Service Unavailable", "Gateway Timeout", "RegistryUnavailable")
	case "CreateContainerConfigError":
		c.atFault = !mentions(wait.Message, "failed to sync") || !mentions(wait.Message, "cache")
	case "CreateContainerError", "RunContainerError":
		c.atFault = !mentions(wait.Message, "deadline exceeded", "is reserved for", "no space left")
	case "InvalidImageName", "ErrImageNeverPull", "SignatureValidationFailed", "PostStartHookError":
		c.atFault = true
	}
	if c.atFault {
		c.trouble = stuck
	}
	return c
}

func mentions(message string, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(message, phrase) {
			return true
		}
	}
	return false
}

// unready describes a pod that is not ready, though nothing is known to be wrong.
func unready(pod *corev1.Pod, readiness *corev1.PodCondition) cause {
	switch status := &pod.Status; status.Phase {
	case corev1.PodFailed:
		return cause{reason: "Failed", detail: cmp.Or(status.Message, "the pod failed and gave no reason")}
	case corev1.PodUnknown:
		return cause{reason: "Unknown", detail: "the pod's node does not report"}
	case corev1.PodRunning:
		c := cause{reason: "ContainersNotReady", detail: "the pod is running but not ready"}
		if readiness != nil {
			c.reason, c.detail = cmp.Or(readiness.Reason, c.reason), cmp.Or(readiness.Message, c.detail)
		}
		return c
	}
	for i := range pod.Status.ContainerStatuses {
		if s := &pod.Status.ContainerStatuses[i]; s.State.Waiting != nil && s.State.Waiting.Reason != "" {
			return cause{reason: s.State.Waiting.Reason, detail: s.State.Waiting.Message, container: s.Name}
		}
	}
	return cause{reason: "Pending", detail: "the pod has not started"}
}

func (c *cause) message() string {
	message := cmp.Or(c.detail, c.reason)
	switch {
	case c.exit != nil:
		message = fmt.Sprintf("container %q exited with code %d", c.container, c.exit.ExitCode)
		if c.exit.Reason != "" && c.exit.Reason != "Error" {
			message += " (" + c.exit.Reason + ")"
		}
		if c.detail != "" {
			message += ": " + c.detail
		}
	case c.container != "":
		message = fmt.Sprintf("container %q is waiting: %s", c.container, message)
	}
	return oneline.Of(message, maxMessage)
}
