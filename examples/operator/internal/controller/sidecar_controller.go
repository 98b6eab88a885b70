package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
)

// sidecarReconciler has a queue of its own, so that a sidecar that is slow to answer holds up no pool.
type sidecarReconciler struct {
	client.Client
	ours     func(context.Context, metav1.Object) (bool, error)
	stopper  *stop.Stopper
	recorder events.EventRecorder
}

func addSidecarController(mgr ctrl.Manager, ours func(context.Context, metav1.Object) (bool, error)) error {
	stopper, err := stop.New(mgr.GetConfig(), stop.Options{})
	if err != nil {
		return err
	}
	r := &sidecarReconciler{Client: mgr.GetClient(), ours: ours, stopper: stopper, recorder: mgr.GetEventRecorder("workerpool")}
	return ctrl.NewControllerManagedBy(mgr).Named("sidecars").For(&corev1.Pod{}).Complete(reconcile.AsReconciler(r.Client, r))
}

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;patch;delete
// +kubebuilder:rbac:groups="",resources=pods/portforward;pods/exec,verbs=create

// Reconcile stops a worker's sidecars once its own containers are done.
func (r *sidecarReconciler) Reconcile(ctx context.Context, pod *corev1.Pod) (ctrl.Result, error) {
	// The cache holds any pod with the label, and a label can be copied.
	if ours, err := r.ours(ctx, pod); !ours || pod.DeletionTimestamp != nil {
		return ctrl.Result{}, err
	}
	result, err := r.stopper.Stop(ctx, pod, sidecar.Recorded())
	if result.Stuck() { // The pod would hold a worker's place for ever.
		r.recorder.Eventf(pod, nil, corev1.EventTypeWarning, "SidecarStuck", "Delete", "%.1000s", result)
		return ctrl.Result{}, client.IgnoreNotFound(r.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
	}
	return ctrl.Result{RequeueAfter: result.RequeueAfter}, err
}
