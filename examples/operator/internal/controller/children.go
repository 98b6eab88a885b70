package controller

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	v1 "github.com/evenkeel-k8s/evenkeel/examples/operator/api/v1"
	"github.com/evenkeel-k8s/evenkeel/merge/apply"
)

// +kubebuilder:rbac:groups="",resources=configmaps;services,verbs=get;list;watch;create;patch;delete

// applyChildren applies the pool's ConfigMap and Service, sets the condition, and returns when to try again, if at all.
func (r *poolReconciler) applyChildren(ctx context.Context, pool *v1.WorkerPool) time.Duration {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}, Data: pool.Spec.Config}
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: pool.Name},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{poolLabel: pool.Name}},
	}
	owned.Stamp(config, service)

	var configMaps corev1.ConfigMapList
	var services corev1.ServiceList
	var report apply.Report
	err := errors.Join(r.List(ctx, &configMaps, controlledBy(pool)), r.List(ctx, &services, controlledBy(pool)))
	if err == nil {
		report, err = r.applier.Sync(ctx, pool, apply.Items(&configMaps, &services), []apply.Object{config, service})
	}
	for _, result := range report.Results {
		if result.Wrote() {
			r.recorder.Eventf(pool, result.Object(), corev1.EventTypeNormal, string(result.Action), "Apply", "%s", result)
		}
	}

	switch unfinished := report.Unfinished(); {
	case err != nil: // Returning it would lose the throttle's timer, so the retry is a timer too.
		setCondition(pool, v1.ConditionApplied, metav1.ConditionFalse, "Failed", err.Error())
		return backoff.Soonest(report.RequeueAfter, 10*time.Second)
	case len(unfinished) > 0: // Such as while someone keeps undoing our write.
		setCondition(pool, v1.ConditionApplied, metav1.ConditionFalse, string(unfinished[0].Reason), unfinished[0].String())
	default:
		setCondition(pool, v1.ConditionApplied, metav1.ConditionTrue, "Applied", "")
	}
	return report.RequeueAfter
}
