package sidecar

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// reconciler is the one that docs/sidecar.md shows.
type reconciler struct {
	client  client.Client
	gate    sidecar.Gate
	stopper *stop.Stopper
	report  func(pod *corev1.Pod, what any)
}

func (r *reconciler) Reconcile(ctx context.Context, pod *corev1.Pod) (ctrl.Result, error) {
	view := sidecar.Classify(pod, sidecar.Recorded())
	if err := view.Err(); err != nil {
		return ctrl.Result{}, reconcile.TerminalError(err)
	}
	if outcome, done := view.Outcome(); done {
		r.report(pod, outcome)
		result, err := r.stopper.Stop(ctx, pod, sidecar.Recorded())
		if result.Stuck() {
			r.report(pod, result)
		}
		return ctrl.Result{RequeueAfter: result.RequeueAfter}, err
	}
	if c, hopeless := view.Hopeless(); hopeless && !r.gate.Opened(pod) {
		r.report(pod, c) // Main will never start.
	}
	patch, again := r.gate.Patch(view, time.Now())
	if patch != nil {
		if err := r.client.Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	return ctrl.Result{RequeueAfter: again}, nil
}

func TestControllerRuntime(t *testing.T) {
	pod := tp.New("Never", tp.Absent("work"))
	pod.Spec.Containers[0].Command = []string{"work"}
	sidecar.Record(pod)
	r := &reconciler{}
	if err := r.gate.Hold(pod, sidecar.Recorded()); err != nil {
		t.Fatal(err)
	}
	pod.Spec.Containers = append(pod.Spec.Containers, tp.Absent("proxy").Spec)
	f := create(t, pod)

	ctrl.SetLogger(klog.Background())
	user := kube.User(t, apiserver.Config(t), rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "watch", "patch"},
	})
	mgr, err := ctrl.NewManager(user, ctrl.Options{
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{f.pod.Namespace: {}}},
		Metrics:    metrics.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		t.Fatal(err)
	}
	var reports sync.Map
	r.client, r.report = mgr.GetClient(), func(_ *corev1.Pod, what any) {
		if outcome, ok := what.(sidecar.Outcome); ok {
			reports.Store(outcome.String(), nil)
		} else {
			t.Errorf("reported: %v", what)
		}
	}
	r.stopper, err = stop.New(mgr.GetConfig(), stop.Options{Strategies: []stop.Strategy{stop.Signal(corev1.SIGTERM), stop.Image("nop")}})
	if err := errors.Join(err, ctrl.NewControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(reconcile.AsReconciler(r.client, r))); err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := mgr.Start(t.Context()); err != nil {
			t.Error(err)
		}
	})

	f.setStatus(tp.Running("work"), tp.Ready("proxy"))
	kube.Eventually(t, "the gate to open", func() bool { return r.gate.Opened(f.get()) })
	f.setStatus(tp.Exited("work", 3), tp.Ready("proxy"))
	kube.Eventually(t, "the image to be swapped, as exec is not permitted", func() bool { return f.get().Spec.Containers[1].Image == "nop" })
	if _, ok := reports.Load("work failed: Error, exit code 3"); !ok {
		t.Error("main's outcome was not reported")
	}
}
