package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/evenkeel-k8s/evenkeel/examples/operator/api/v1"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// outcomes returns how each worker that is done has ended, in a fixed order.
func outcomes(pods []corev1.Pod) (list []v1.Outcome) {
	for i := range pods {
		if outcome, done := sidecar.Classify(&pods[i], sidecar.Recorded()).Outcome(); done {
			list = append(list, v1.Outcome{Pod: pods[i].Name, Succeeded: outcome.Succeeded, Message: outcome.String()})
		}
	}
	slices.SortFunc(list, func(a, b v1.Outcome) int { return cmp.Compare(a.Pod, b.Pod) })
	return list
}

func setCondition(pool *v1.WorkerPool, conditionType string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&pool.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, ObservedGeneration: pool.Generation,
		Message: fmt.Sprintf("%.1000s", message), // It must fit in an event.
	})
}

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// save writes the status, announces how it differs from last, and updates last. Since events come from comparing two
// saved statuses, neither a retry nor a restart repeats one.
func (r *poolReconciler) save(ctx context.Context, pool *v1.WorkerPool, last *v1.WorkerPoolStatus) error {
	if err := r.Status().Update(ctx, pool); err != nil {
		return err
	}
	warn := func(conditionType string, bad metav1.ConditionStatus, reason string) {
		c := meta.FindStatusCondition(pool.Status.Conditions, conditionType)
		if c != nil && c.Status == bad && !meta.IsStatusConditionPresentAndEqual(last.Conditions, conditionType, bad) {
			r.recorder.Eventf(pool, nil, corev1.EventTypeWarning, reason, "Reconcile", "%s", c.Message)
		}
	}
	warn(v1.ConditionApplied, metav1.ConditionFalse, "ApplyFailed")
	warn(v1.ConditionOverlap, metav1.ConditionTrue, "SelectorOverlap")

	for _, o := range pool.Status.Outcomes {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pool.Namespace, Name: o.Pod}}
		switch {
		case slices.Contains(last.Outcomes, o):
		case o.Succeeded:
			r.recorder.Eventf(pool, pod, corev1.EventTypeNormal, "WorkerSucceeded", "Work", "%s: %s", o.Pod, o.Message)
		default:
			r.recorder.Eventf(pool, pod, corev1.EventTypeWarning, "WorkerFailed", "Work", "%s: %s", o.Pod, o.Message)
		}
	}
	pool.Status.DeepCopyInto(last)
	return nil
}
