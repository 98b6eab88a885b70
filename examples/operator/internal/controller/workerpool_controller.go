package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	v1 "github.com/evenkeel-k8s/evenkeel/examples/operator/api/v1"
	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/merge/apply"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

const (
	// poolLabel holds the name of a worker's pool. The Service selects by it, but it proves nothing: anyone can copy it.
	poolLabel = "evenkeel.example/pool"
	// byController is the cache's index of children by their controller's UID.
	byController = "controller"
)

var poolKind = v1.GroupVersion.WithKind("WorkerPool")

type poolReconciler struct {
	client.Client
	keeper   *informer.Keeper
	applier  *apply.Applier
	throttle *backoff.Throttle
	recorder events.EventRecorder
}

func addPoolController(ctx context.Context, mgr ctrl.Manager, keeper *informer.Keeper) error {
	r := &poolReconciler{Client: mgr.GetClient(), keeper: keeper, recorder: mgr.GetEventRecorder("workerpool")}
	writer, err := apply.ForConfig(mgr.GetConfig())
	if err != nil {
		return err
	}
	if r.applier, err = apply.New(writer, "evenkeel.example/applied", apply.Options{Scheme: mgr.GetScheme()}); err != nil {
		return err
	}
	// A sidecar that is stopped can leave good work in a Failed pod, so the phase is no judge.
	if r.throttle, err = backoff.New(backoff.Options{Succeeded: sidecar.Recorded().Succeeded, Recorder: r.recorder}); err != nil {
		return err
	}

	b := ctrl.NewControllerManagedBy(mgr).For(&v1.WorkerPool{})
	for _, child := range []client.Object{&corev1.Pod{}, &corev1.ConfigMap{}, &corev1.Service{}} {
		b.Owns(child)
		err = errors.Join(err, mgr.GetFieldIndexer().IndexField(ctx, child, byController, informer.ControllerUID))
	}
	for _, rival := range []client.Object{&appsv1.Deployment{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}} {
		b.Watches(rival, handler.EnqueueRequestsFromMapFunc(r.poolsBeside),
			builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})))
	}
	return errors.Join(err, b.Complete(reconcile.AsReconciler(r.Client, r)))
}

// +kubebuilder:rbac:groups=evenkeel.example,resources=workerpools,verbs=list;watch
// +kubebuilder:rbac:groups=evenkeel.example,resources=workerpools/status;workerpools/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;create;patch;delete

// Reconcile brings one pool's children, workers and status up to date.
func (r *poolReconciler) Reconcile(ctx context.Context, pool *v1.WorkerPool) (ctrl.Result, error) {
	// Until a sweep is done, a child that lost its label while the operator was down would seem to be missing.
	if err := r.keeper.WaitForSweep(ctx); err != nil || pool.DeletionTimestamp != nil {
		return ctrl.Result{}, err
	}
	var pods corev1.PodList
	if err := r.List(ctx, &pods, controlledBy(pool)); err != nil {
		return ctrl.Result{}, err
	}
	template := workerTemplate(pool)
	revision, err := json.Marshal([]any{template, pool.Spec.Config}) // A change to either is worth a new try at once.
	if err != nil {
		return ctrl.Result{}, err
	}

	// A fault in the children or the selectors is a condition, and does not hold up the workers.
	saved := pool.Status.DeepCopy()
	retry := r.applyChildren(ctx, pool)
	r.checkOverlap(ctx, pool, template)
	pool.Status.Outcomes = outcomes(pods.Items)

	// The throttle saves the status before it deletes finished pods, so no outcome is lost.
	wait, err := r.throttle.Reconcile(ctx, backoff.Workload{
		Parent: pool, Kind: poolKind,
		Replicas: pool.Spec.Replicas, Template: template, Revision: string(revision), Pods: backoff.Items(&pods),
		Status: &pool.Status.Pods, Conditions: &pool.Status.Conditions,
		StatusChanged: !equality.Semantic.DeepEqual(saved, &pool.Status),
		Save:          func(ctx context.Context) error { return r.save(ctx, pool, saved) },
		Create: func(ctx context.Context, pod *corev1.Pod) error {
			sidecar.Record(pod) // Any container that is added after this is a sidecar.
			return r.Create(ctx, pod)
		},
		Delete: func(ctx context.Context, pod *corev1.Pod) error {
			return r.Delete(ctx, pod, client.Preconditions{UID: &pod.UID})
		},
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: backoff.Soonest(wait, retry)}, nil
}

func controlledBy(pool *v1.WorkerPool) client.ListOption {
	return &client.ListOptions{Namespace: pool.Namespace, FieldSelector: fields.OneTermEqualSelector(byController, string(pool.UID))}
}

// workerTemplate returns the pool's template with the operator's labels, which the user's cannot override.
func workerTemplate(pool *v1.WorkerPool) *corev1.PodTemplateSpec {
	template := pool.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{poolLabel: pool.Name})
	owned.Stamp(template)
	template.Spec.RestartPolicy = cmp.Or(template.Spec.RestartPolicy, corev1.RestartPolicyNever)
	return template
}
