package pool

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

// Reconciler looks after pools.
type Reconciler struct {
	client.Client
	Throttle *backoff.Throttle
}

// Reconcile makes one pass.
func (r *Reconciler) Reconcile(ctx context.Context, pool *Pool) (reconcile.Result, error) {
	var pods corev1.PodList
	if err := r.List(ctx, &pods, client.InNamespace(pool.Namespace)); err != nil {
		return reconcile.Result{}, err
	}
	wait, err := r.Throttle.Reconcile(ctx, backoff.Workload{
		Parent: pool, Kind: Kind,
		Replicas: pool.Spec.Replicas, Template: &pool.Spec.Template, Pods: backoff.Items(&pods),
		Status: &pool.Status.Pods, Conditions: &pool.Status.Conditions,
		Save:   func(ctx context.Context) error { return r.Status().Update(ctx, pool) },
		Create: func(ctx context.Context, pod *corev1.Pod) error { return r.Create(ctx, pod) },
		Delete: func(ctx context.Context, pod *corev1.Pod) error { return r.Delete(ctx, pod) },
	})
	return reconcile.Result{RequeueAfter: wait}, err
}

// Run looks after the pools of one namespace, with the default options, until ctx ends.
func Run(ctx context.Context, cluster *rest.Config, namespace string) error {
	mgr, err := manager.New(cluster, manager.Options{
		Scheme:     newScheme(),
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics:    metrics.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	throttle, err := backoff.New(backoff.Options{Recorder: mgr.GetEventRecorder("pool")})
	if err != nil {
		return err
	}
	err = builder.ControllerManagedBy(mgr).For(&Pool{}).Owns(&corev1.Pod{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), &Reconciler{Client: mgr.GetClient(), Throttle: throttle}))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
