package backoff

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// announce records what is new in a status that has been saved. Comparing with the last saved status, and not with
// anything in memory, means that neither a retry nor a restart repeats an event.
func announce(recorder Recorder, parent runtime.Object, last *Status, d *Decision) {
	const action = "CreatePods"
	switch was, is := &last.State, &d.State; {
	case is.Probe > 0 && (was.Probe == 0 || is.Reason != was.Reason):
		recorder.Eventf(parent, nil, corev1.EventTypeWarning, reasonBackingOff, action,
			"Making one pod at a time until one lasts: %s: %s", is.Reason, is.Message)
	case is.Probe == 0 && was.Probe > 0:
		recorder.Eventf(parent, nil, corev1.EventTypeNormal, "Resumed", action, "No longer making one pod at a time")
	case is.Reason == reasonFailedCreate && was.Reason != reasonFailedCreate:
		recorder.Eventf(parent, nil, corev1.EventTypeWarning, reasonFailedCreate, action, "%s", is.Message)
	}

	for _, r := range d.Reasons {
		known := slices.ContainsFunc(last.Reasons, func(l ReasonCount) bool {
			return l.State == r.State && family(l.Reason) == family(r.Reason)
		})
		if !known && (r.State != statePending || r.Reason == corev1.PodReasonUnschedulable) {
			recorder.Eventf(parent, nil, corev1.EventTypeWarning, "Pods"+r.State, "RunPods",
				"%s: %d of the pods", r.Reason, r.Count)
		}
	}
}

// family joins the two reasons that the kubelet takes in turn for an image that it cannot pull.
func family(reason string) string {
	if reason == "ErrImagePull" {
		return "ImagePullBackOff"
	}
	return reason
}
