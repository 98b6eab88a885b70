// Package sidecar tells a controller which of a pod's containers are sidecars, and what follows from that.
//
// Admission webhooks inject containers whose names a controller cannot know. But it knows its own: it names them with a
// [Main], and every other long-running container is a sidecar.
//
//	view := sidecar.Classify(pod, sidecar.Prefixed("step-"))
//	if outcome, done := view.Outcome(); done {
//		// Record outcome. The sidecars in view.ToStop() keep the pod alive.
//	}
//
// A [Gate] holds main back until the sidecars are ready. Package [github.com/evenkeel-k8s/evenkeel/sidecar/stop] stops
// them afterwards.
//
// # Guarantees
//
// [View.ToStop] never names a main container or a native sidecar, and names nothing while a main container is running
// or due to run under the pod's restart policy, its own, or its restart rules. Statuses may be missing or in any order.
// Nothing here does I/O on the cluster, and Classify never writes to the pod.
//
// # Not promised
//
// Answers are as fresh as the pod. They do not foresee exits: a sidecar with a RestartAllContainers rule can still
// start a finished main over by crashing.
package sidecar
