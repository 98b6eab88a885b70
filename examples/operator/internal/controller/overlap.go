package controller

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/evenkeel-k8s/evenkeel/examples/operator/api/v1"
	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

// +kubebuilder:rbac:groups=apps,resources=deployments;statefulsets;daemonsets,verbs=list;watch

// checkOverlap sets the condition that says whether the pool selects another workload's pods, or the reverse.
func (r *poolReconciler) checkOverlap(ctx context.Context, pool *v1.WorkerPool, template *corev1.PodTemplateSpec) {
	var listErr error
	rivals := []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}}
	for _, list := range rivals { // The audit changes nothing, so it needs no copies.
		listErr = errors.Join(listErr, r.List(ctx, list, client.InNamespace(pool.Namespace), client.UnsafeDisableDeepCopy))
	}
	labelled := &v1.WorkerPool{ObjectMeta: pool.ObjectMeta, Spec: v1.WorkerPoolSpec{Template: *template}}
	findings, err := audit.Check(labelled, rivals, audit.Options{Scheme: r.Scheme(), Kinds: []audit.Kind{{
		Group: poolKind.Group, Kind: poolKind.Kind,
		Template: "spec.template", OwnLabels: map[string]string{poolLabel: "{name}"},
	}}})

	switch err = errors.Join(listErr, err); {
	case len(findings) > 0 && findings[0].Severity > audit.Info: // The gravest is first.
		setCondition(pool, v1.ConditionOverlap, metav1.ConditionTrue, "Overlap", findings[0].String())
	case err != nil:
		setCondition(pool, v1.ConditionOverlap, metav1.ConditionUnknown, "AuditFailed", err.Error())
	default:
		setCondition(pool, v1.ConditionOverlap, metav1.ConditionFalse, "NoOverlap", "")
	}
}

// poolsBeside returns the pools that a change to another workload may concern.
func (r *poolReconciler) poolsBeside(ctx context.Context, rival client.Object) (requests []ctrl.Request) {
	var pools v1.WorkerPoolList
	if err := r.List(ctx, &pools, client.InNamespace(rival.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list pools")
	}
	for i := range pools.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&pools.Items[i])})
	}
	return requests
}
