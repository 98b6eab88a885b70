package sidecar

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/metapatch"
	"github.com/evenkeel-k8s/evenkeel/internal/restart"
)

const (
	// nudgeAnnotation holds the times of the first and the latest patch, as "first/latest" in RFC 3339.
	nudgeAnnotation = "evenkeel-k8s.github.io/gate-nudged"

	minNudgeDelay = 2 * time.Second
	maxNudgeDelay = 30 * time.Second
	// kubeletResync is longer than a kubelet takes, by default, to refresh a pod's volumes unprompted.
	kubeletResync = 2 * time.Minute
)

// Opened reports whether the gate has been opened on pod. From then on, main no longer waits for the sidecars.
func (g Gate) Opened(pod *corev1.Pod) bool {
	g = g.withDefaults()
	return pod != nil && pod.Annotations[g.Annotation] == g.Value
}

// Patch returns the JSON merge patch to send to the pod now, or nil, and when to call it again even if the pod has not
// changed, or 0. The server refuses the patch on a namesake of the pod.
//
// The first patch comes when the sidecars are ready, and opens the gate. The kubelet now and then misses an update for
// a minute or more, but sees it with the next. So further patches nudge it, through an annotation of their own, at
// intervals that grow from 2 to 30 seconds, while a main container is running. They end when one has passed its startup
// probe or exited. If none has a startup probe, the pod does not show that main has started: they then end after two
// minutes, or when a caller who knows better stops calling.
func (g Gate) Patch(view View, now time.Time) (patch []byte, again time.Duration) {
	pod := view.pod
	if pod == nil || view.done || pod.DeletionTimestamp != nil {
		return nil, 0
	}
	g = g.withDefaults()
	first := now
	if g.Opened(pod) {
		waiting, observable := view.mainAtGate()
		opened, nudged, ok := readNudges(pod.Annotations[nudgeAnnotation], now)
		if !waiting || ok && !observable && now.Sub(opened) > kubeletResync {
			return nil, 0
		}
		if ok {
			if due := nudged.Add(nudgeDelay(opened, nudged)); now.Before(due) {
				return nil, due.Sub(now)
			}
			first = opened
		}
	} else if !view.ready {
		return nil, 0
	}
	times := first.UTC().Format(time.RFC3339Nano) + "/" + now.UTC().Format(time.RFC3339Nano)
	return metapatch.Patch{
		UID:         pod.UID,
		Annotations: map[string]*string{g.Annotation: &g.Value, nudgeAnnotation: &times},
	}.Bytes(), nudgeDelay(first, now)
}

func nudgeDelay(first, latest time.Time) time.Duration {
	return min(max(latest.Sub(first), minNudgeDelay), maxNudgeDelay)
}

// readNudges rejects times that would put the next nudge off for longer than it could have been meant to.
func readNudges(value string, now time.Time) (first, latest time.Time, ok bool) {
	a, b, _ := strings.Cut(value, "/")
	first, errA := time.Parse(time.RFC3339, a)
	latest, errB := time.Parse(time.RFC3339, b)
	return first, latest, errA == nil && errB == nil && !first.After(latest) && latest.Sub(now) < maxNudgeDelay
}

// mainAtGate reports whether a main container runs and none is known to have passed the gate, and whether passing
// would show. They share the volume, so what one has seen, all can; and any exit makes the kubelet refresh it.
func (v *View) mainAtGate() (waiting, observable bool) {
	v.each(mains, func(c Container) bool {
		probed := c.Spec.StartupProbe != nil
		passed := probed && started(c.Status) || restart.LastExit(c.Status) != nil || c.Status != nil && c.Status.RestartCount > 0
		waiting = !passed && (waiting || c.State != StatePending)
		observable = observable || probed
		return !passed
	})
	return waiting, observable
}
