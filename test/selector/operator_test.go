package selector_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/selector"
	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

const poolLabel = "example.test/pool"

type workerPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func (p *workerPool) DeepCopyObject() runtime.Object {
	out := &workerPool{TypeMeta: p.TypeMeta, ObjectMeta: *p.DeepCopy()}
	p.Spec.Template.DeepCopyInto(&out.Spec.Template)
	return out
}

// poolReconciler has the parts of a controller-runtime reconciler that docs/selector.md shows.
type poolReconciler struct {
	client.Client
	scheme   *runtime.Scheme
	recorder events.EventRecorder
}

func (r *poolReconciler) ownPods(ctx context.Context, pool *workerPool) ([]*corev1.Pod, error) {
	mine := labels.SelectorFromSet(labels.Set{poolLabel: pool.Name})
	var pods corev1.PodList
	if err := r.List(ctx, &pods, client.InNamespace(pool.Namespace), client.MatchingLabelsSelector{Selector: mine}); err != nil {
		return nil, err
	}
	return selector.Resolve(pool, mine, selector.Items(pods.Items), selector.Direct).Owned, nil
}

func (r *poolReconciler) warnOfOverlaps(ctx context.Context, pool *workerPool) error {
	others := []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}}
	for _, list := range others {
		if err := r.List(ctx, list, client.InNamespace(pool.Namespace)); err != nil {
			return err
		}
	}
	findings, err := audit.Check(pool, others, audit.Options{Scheme: r.scheme, Kinds: []audit.Kind{{
		Group: "example.test", Kind: "WorkerPool",
		Template: "spec.template", OwnLabels: map[string]string{poolLabel: "{name}"},
	}}})
	for _, f := range findings {
		if f.Severity > audit.Info {
			r.recorder.Eventf(pool, nil, corev1.EventTypeWarning, "SelectorOverlap", "Audit", "%s", f)
		}
	}
	return err
}

func TestOperatorCountsItsOwnPodsAndWarns(t *testing.T) {
	c, recorder := newSite(t), events.NewFakeRecorder(10)
	r := &poolReconciler{c.Client, runtime.NewScheme(), recorder}
	r.scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "WorkerPool"}, &workerPool{})
	pool := &workerPool{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: "workers", UID: "pool"}}
	pool.Spec.Template = template("work", labels.Set{"app": "shop"})
	same := labels.Set{"app": "shop", poolLabel: "workers"}

	own := &corev1.Pod{ObjectMeta: c.meta("own", same, nil), Spec: pool.Spec.Template.Spec}
	own.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.test/v1", Kind: "WorkerPool", Name: pool.Name, UID: pool.UID, Controller: new(true)}}
	c.create(own)
	c.pod("orphan", same, nil)
	c.pod("foreign", same, c.replicaSet("foreign", same, nil))
	if pods, err := r.ownPods(t.Context(), pool); err != nil || len(pods) != 1 || pods[0].Name != "own" {
		t.Errorf("got %d pods, %v", len(pods), err)
	}

	for _, rival := range []struct {
		set      labels.Set
		warnings int
	}{
		{labels.Set{"app": "blog"}, 0},
		{labels.Set{"tier": "front"}, 0}, // The selectors overlap, but no pod has both labels.
		{labels.Set{"app": "shop"}, 1},
		{labels.Set{poolLabel: "workers"}, 1},
		{same, 2}, // Each takes in the other's pods.
	} {
		deployment := &appsv1.Deployment{
			ObjectMeta: c.meta("rival", nil, nil),
			Spec:       appsv1.DeploymentSpec{Selector: metav1.SetAsLabelSelector(rival.set), Template: template("web", rival.set)},
		}
		c.create(deployment)
		must(t, r.warnOfOverlaps(t.Context(), pool))
		var got []string
		for len(recorder.Events) > 0 {
			got = append(got, <-recorder.Events)
		}
		if len(got) != rival.warnings || slices.ContainsFunc(got, func(event string) bool { return !strings.Contains(event, "Deployment rival") }) {
			t.Errorf("beside %v: %q", rival.set, got)
		}
		must(t, c.Delete(t.Context(), deployment))
	}
}
