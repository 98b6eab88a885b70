package selector_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/internal/selectorbench"
	"github.com/evenkeel-k8s/evenkeel/selector"
	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

// Index.Matching is timed in test/calico, beside its peers.

func heap() float64 {
	goruntime.GC()
	goruntime.GC()
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkSelector(b *testing.B) {
	const n = 10_000
	shapes := selectorbench.Shapes()
	helm := shapes[slices.IndexFunc(shapes, func(s selectorbench.Shape) bool { return s.Name == "helm" })]
	selectors, sets := helm.Build(b, n)
	before, index := heap(), selector.NewIndex[int]()
	for i, s := range selectors {
		index.Set(i, s)
	}
	size := (heap() - before) / n
	var router selector.Router
	for i, s := range selectors {
		router.Set(types.NamespacedName{Namespace: "shop", Name: fmt.Sprint(i)}, s)
	}
	mapFunc := selector.MapFunc[client.Object, reconcile.Request](&router)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}

	for _, c := range []struct {
		name string
		do   func(i int)
	}{
		{"Overlap/disjoint", func(i int) { selector.Overlap(selectors[i], selectors[n-1-i]) }},
		{"Overlap/witness", func(i int) { selector.Overlap(selectors[i], selectors[i]) }},
		{"Covers", func(i int) { selector.Covers(selectors[i], selectors[i]) }},
		{"Index.Set", func(i int) { index.Set(i, selectors[i]) }},
		{"Index.Overlapping", func(i int) {
			for range index.Overlapping(selectors[i]) { //nolint:revive // Only the search is timed.
			}
		}},
		{"MapFunc", func(i int) { pod.Labels = sets[i%len(sets)]; mapFunc(b.Context(), pod) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				c.do(i % n)
			}
			if c.name == "Index.Set" {
				b.ReportMetric(size, "B/selector")
			}
		})
	}
}

func BenchmarkResolve(b *testing.B) {
	target := &metav1.ObjectMeta{UID: "target"}
	under := func(uid types.UID) metav1.ObjectMeta {
		return metav1.ObjectMeta{Labels: labels.Set{"app": "web"}, OwnerReferences: []metav1.OwnerReference{{UID: uid, Controller: new(true)}}}
	}
	lookup := func(_ string, ref metav1.OwnerReference) (metav1.Object, error) {
		replicaSet := under(target.UID)
		replicaSet.UID = ref.UID
		return &replicaSet, nil
	}
	var pods []runtime.Object
	for i := range 1000 {
		pods = append(pods, &corev1.Pod{ObjectMeta: under(types.UID(fmt.Sprint(i % 10)))})
	}
	for _, form := range []string{"typed", "unstructured"} {
		var objects []metav1.Object
		for _, pod := range inForm(b, form, pods) {
			objects = append(objects, pod.(metav1.Object))
		}
		b.Run(form+"/1000", func(b *testing.B) {
			for b.Loop() {
				if m := selector.Resolve(target, labels.Set{"app": "web"}.AsSelector(), objects, lookup); len(m.Owned) != len(pods) {
					b.Fatal(len(m.Owned))
				}
			}
		})
	}
}

// releases returns a Deployment, a Service and a budget for each of n releases in one namespace. If sloppy, every
// selector leaves the release out, so that each matches a fortieth of all pods.
func releases(n int, sloppy bool) (objects []runtime.Object) {
	for i := range n {
		set := labels.Set{
			"app.kubernetes.io/name":      fmt.Sprint("chart-", i/4%10),
			"app.kubernetes.io/component": fmt.Sprint("part-", i%4),
			"app.kubernetes.io/instance":  fmt.Sprint("release-", i/4),
		}
		selects := labels.Merge(set, nil)
		if sloppy {
			delete(selects, "app.kubernetes.io/instance")
		}
		meta, pod := metav1.ObjectMeta{Name: fmt.Sprint("app-", i), Namespace: "shop", Labels: set}, template("main", set)
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
		objects = append(objects, &appsv1.Deployment{
			TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: meta,
			Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: selects}, Template: pod},
		}, &corev1.Service{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: meta,
			Spec: corev1.ServiceSpec{Selector: selects, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}}},
		}, &policyv1.PodDisruptionBudget{
			TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}, ObjectMeta: meta,
			Spec: policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: selects}},
		})
	}
	return objects
}

func inForm(b *testing.B, form string, objects []runtime.Object) (converted []runtime.Object) {
	if form != "unstructured" {
		return objects
	}
	for _, object := range objects {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		must(b, err)
		converted = append(converted, &unstructured.Unstructured{Object: content})
	}
	return converted
}

func BenchmarkAudit(b *testing.B) {
	for _, form := range []string{"typed", "unstructured", "sloppy"} {
		for _, n := range []int{100, 1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", form, n), func(b *testing.B) {
				objects := inForm(b, form, releases(n, form == "sloppy"))
				for b.Loop() {
					if findings, err := audit.Run(objects, audit.Options{}); err != nil || (len(findings) > 0) != (form == "sloppy") {
						b.Fatal(len(findings), err)
					}
				}
				before := heap()
				auditor, _ := audit.New(audit.Options{})
				must(b, auditor.Add(objects...))
				b.ReportMetric((heap()-before)/1e6, "MB-held")
				goruntime.KeepAlive(auditor)
				goruntime.KeepAlive(objects)
			})
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, n := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			objects := releases(n, false)
			auditor, _ := audit.New(audit.Options{})
			must(b, auditor.Add(objects...))
			rival := objects[0].(*appsv1.Deployment).DeepCopy()
			rival.Name = "rival"
			for b.Loop() {
				if findings, err := auditor.Check(rival); err != nil || len(findings) != 1 {
					b.Fatal(findings, err)
				}
			}
		})
	}
}

func BenchmarkCommand(b *testing.B) {
	command := install(b)
	for _, n := range []int{100, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var documents [][]byte
			for _, object := range releases(n, false) {
				document, err := yaml.Marshal(object)
				must(b, err)
				documents = append(documents, document)
			}
			path := filepath.Join(b.TempDir(), "all.yaml")
			must(b, os.WriteFile(path, bytes.Join(documents, []byte("---\n")), 0o600))
			for b.Loop() {
				must(b, exec.Command(command, path).Run())
			}
		})
	}
}
