package backoff

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/test/backoff/pool"
)

// TestTheGeneratedSchemaKeepsEveryField relies on the stored states using every field, which their own test checks.
func TestTheGeneratedSchemaKeepsEveryField(t *testing.T) {
	r := newRun(t, 1)
	data, err := os.ReadFile("../../backoff/testdata/state-v1.yaml")
	r.Must(err)
	var stored []struct{ State backoff.State }
	if r.Must(yaml.Unmarshal(data, &stored)); len(stored) == 0 {
		t.Fatal("there are no stored states")
	}
	counts := backoff.Counts{Ready: 1, Pending: 2, Failing: 3, Failed: 4, Reasons: []backoff.ReasonCount{{State: "Failed", Reason: "Error", Count: 4}}}
	for _, s := range stored {
		parent, want := r.Pool(), backoff.Status{Counts: counts, State: s.State}
		parent.Status.Pods = want
		r.Must(client.WithFieldValidation(r, metav1.FieldValidationStrict).Status().Update(t.Context(), parent.DeepCopy()))
		if diff := cmp.Diff(want, r.Pool().Status.Pods); diff != "" {
			t.Errorf("run go generate in pool:\n%s", diff)
		}
	}
}

func TestDamageThatTheServerAdmits(t *testing.T) {
	r := newRun(t, 3)
	r.pass(r)
	damage := `{"status": {"pods": {"state": {"time": "2026-01-01T00:00:00Z", "ledger": "?", "probe": -1}}}}`
	r.Must(r.Status().Patch(t.Context(), r.Pool(), client.RawPatch(types.MergePatchType, []byte(damage))))
	r.pass(r)
	if got := r.Pool().Status.Pods; got.Pending != 3 || got.State.Next != 3 || len(r.Pods()) != 3 {
		t.Errorf("with %d pods: %+v", len(r.Pods()), got)
	}
}

func TestASchemaThatDropsTheStateMakesNoPods(t *testing.T) {
	r := newRun(t, 2)
	crd, kind := pool.Definition(), pool.Kind
	kind.Group = "outdated.example.test"
	crd.Name, crd.Spec.Group = "pools."+kind.Group, kind.Group
	delete(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Properties["pods"].Properties, "state")
	pool.Install(t, r.config, crd)

	scheme := runtime.NewScheme()
	r.Must(corev1.AddToScheme(scheme))
	scheme.AddKnownTypeWithName(kind, &pool.Pool{})
	metav1.AddToGroupVersion(scheme, kind.GroupVersion())
	c, err := client.New(r.config, client.Options{Scheme: scheme})
	r.Must(err)
	parent := &pool.Pool{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "pool"}, Spec: r.Pool().Spec}
	r.Must(c.Create(t.Context(), parent))

	if _, err := r.try(c, parent); len(r.Pods()) != 0 || !strings.Contains(fmt.Sprint(err), "CustomResourceDefinition") {
		t.Errorf("got %d pods and %v", len(r.Pods()), err)
	}
}

func TestAnUnstructuredParent(t *testing.T) {
	r := newRun(t, 2)
	parents := dynamic.NewForConfigOrDie(r.config).Resource(pool.Kind.GroupVersion().WithResource("pools")).Namespace(r.Namespace)
	pods := kubernetes.NewForConfigOrDie(r.config).CoreV1().Pods(r.Namespace)
	pass := func() {
		parent, err := parents.Get(t.Context(), "pool", metav1.GetOptions{})
		r.Must(err)
		var typed pool.Pool
		r.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(parent.Object, &typed))
		_, err = r.throttle.Reconcile(t.Context(), backoff.Workload{
			Parent: parent, Kind: parent.GroupVersionKind(),
			Replicas: typed.Spec.Replicas, Template: &typed.Spec.Template, Pods: r.Pods(),
			Status: &typed.Status.Pods, Conditions: &typed.Status.Conditions,
			Save: func(ctx context.Context) (err error) {
				if parent.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&typed.Status); err != nil {
					return err
				}
				saved, err := parents.UpdateStatus(ctx, parent, metav1.UpdateOptions{})
				if err == nil {
					*parent = *saved
				}
				return err
			},
			Create: func(ctx context.Context, pod *corev1.Pod) error {
				_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
				return err
			},
			Delete: func(ctx context.Context, pod *corev1.Pod) error {
				return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})
			},
		})
		r.Must(err)
	}
	pass()
	r.setStatus(rejected)()
	pass()
	if got := r.Pool().Status.Pods; got.Failed != 2 || got.State.Strikes != 2 || r.Condition().Reason != "BackingOff" {
		t.Errorf("got %+v", got)
	}
}
