package apply_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/evenkeel-k8s/evenkeel/merge/apply"
)

// reconciler is the one in docs/apply.md.
type reconciler struct {
	client.Client
	applier *apply.Applier
}

func (r *reconciler) syncChildren(ctx context.Context, parent client.Object, desired []apply.Object) (reconcile.Result, error) {
	var configMaps corev1.ConfigMapList
	if err := r.List(ctx, &configMaps, client.InNamespace(parent.GetNamespace())); err != nil {
		return reconcile.Result{}, err
	}
	report, err := r.applier.Sync(ctx, parent, apply.Items(&configMaps), desired)
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: report.RequeueAfter}, nil
}

func (r *reconciler) finalize(ctx context.Context, live client.Reader, parent client.Object) error {
	var marked corev1.ConfigMapList
	if err := live.List(ctx, &marked, client.MatchingLabels{apply.ParentLabel: string(parent.GetUID())}); err != nil {
		return err
	}
	report, err := r.applier.Sync(ctx, parent, apply.Items(&marked), nil)
	if err == nil && report.Unfinished() == nil && controllerutil.RemoveFinalizer(parent, "example.com/children") {
		err = r.Update(ctx, parent)
	}
	return err
}

func TestTheManualsReconciler(t *testing.T) {
	parent := secret("parent", "")
	parent.Namespace, parent.UID, parent.Finalizers = "shop", "1", []string{"example.com/children"}
	c := fake.NewClientBuilder().WithObjects(parent).Build()
	applier, err := apply.New(apply.ForControllerRuntime(c), "example.com/applied", apply.Options{})
	if err != nil {
		t.Fatal(err)
	}
	r := &reconciler{c, applier}
	far := configMap("far", "1")
	far.Namespace = "far"
	must(r.syncChildren(t.Context(), parent, objects{configMap("near", "1"), far}))
	var left corev1.ConfigMapList
	if err := r.finalize(t.Context(), c, parent); err != nil || c.List(t.Context(), &left) != nil {
		t.Fatal(err)
	}
	if len(left.Items) != 1 || left.Items[0].Name != "near" || len(parent.Finalizers) > 0 {
		t.Errorf("%v and finalizers %v are left", left.Items, parent.Finalizers)
	}
}
