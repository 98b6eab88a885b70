package sidecar

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/restart"
)

// Outcome is how main ended.
type Outcome struct {
	// Succeeded means that every main container exited 0.
	Succeeded bool
	// Container is the main container that failed first, or the init container that kept main from running.
	// It is empty on success.
	Container string
	// ExitCode is Container's, or -1 if it left none, as in a pod that the node rejected or lost.
	ExitCode int32
	// Reason is Completed on success. Otherwise it is the pod's, such as Evicted, if the pod was ended under main,
	// or else the container's, such as Error or OOMKilled. It is never empty.
	Reason string
	// Message goes with Reason, and may be empty. A container's termination message is the workload's own text.
	Message string
	// FinishedAt is when the last main container, or the failed init container, exited. It is zero if none did.
	FinishedAt time.Time
}

// noExitCode stands in for the exit code of a container that left none.
const noExitCode = -1

// Outcome returns how main ended, and whether it has: done is [View.MainDone]. Sidecars have no part in it, so main
// can succeed in a pod whose phase is Failed or still Running.
func (v View) Outcome() (outcome Outcome, done bool) {
	if !v.done {
		return outcome, false
	}
	var failure *corev1.ContainerStateTerminated
	v.each(mains, func(c Container) bool {
		exit := restart.LastExit(c.Status)
		if exit != nil && exit.FinishedAt.After(outcome.FinishedAt) {
			outcome.FinishedAt = exit.FinishedAt.Time
		}
		if c.State == StateFailed && (outcome.Container == "" || earlier(exit, failure)) {
			outcome.Container, failure = c.Name, exit
		}
		return true
	})
	if outcome.Container == "" {
		outcome.Succeeded, outcome.Reason = true, "Completed"
		return outcome, true
	}

	if (failure == nil || failure.Reason == statusUnknown) && v.failedInit != nil {
		outcome.Container, failure = v.failedInit.Name, v.failedInit.State.Terminated
		outcome.FinishedAt = failure.FinishedAt.Time
	}
	outcome.ExitCode = noExitCode
	if failure != nil {
		outcome.ExitCode, outcome.Reason, outcome.Message = failure.ExitCode, failure.Reason, failure.Message
	}
	if status := &v.pod.Status; status.Reason != "" && !byItself(failure) {
		outcome.Reason, outcome.Message = status.Reason, status.Message
	}
	outcome.Reason = cmp.Or(outcome.Reason, "Error")
	return outcome, true
}

// Succeeded reports whether main is done in pod, and succeeded. It is false if m does not fit the pod.
// It fits backoff's Options.Succeeded.
func (m Main) Succeeded(pod *corev1.Pod) bool {
	outcome, _ := Classify(pod, m).Outcome()
	return outcome.Succeeded
}

// statusUnknown is the reason on an exit that the kubelet made up for a container that it could not find.
const statusUnknown = "ContainerStatusUnknown"

// earlier reports whether a came before b. An exit that nobody saw comes last.
func earlier(a, b *corev1.ContainerStateTerminated) bool {
	if a == nil || a.FinishedAt.IsZero() {
		return a != nil && b == nil
	}
	return b == nil || b.FinishedAt.IsZero() || a.FinishedAt.Before(&b.FinishedAt)
}

// byItself reports whether an exit was the container's own doing rather than the kubelet's signal. A pod that lingers
// on its sidecars may be evicted or reach its deadline long after main failed, and that is not why main failed.
func byItself(exit *corev1.ContainerStateTerminated) bool {
	const killed, terminated = 128 + 9, 128 + 15
	return exit != nil && (exit.Reason == "OOMKilled" || exit.ExitCode != killed && exit.ExitCode != terminated)
}

// String describes the outcome for a message, as in "build failed: OOMKilled, exit code 137".
func (o Outcome) String() string {
	switch {
	case o.Succeeded:
		return "succeeded"
	case o.Container == "":
		return "not done"
	case o.ExitCode == noExitCode:
		return fmt.Sprintf("%s failed: %s", o.Container, o.Reason)
	}
	return fmt.Sprintf("%s failed: %s, exit code %d", o.Container, o.Reason, o.ExitCode)
}
