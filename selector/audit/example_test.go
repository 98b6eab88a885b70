package audit_test

import (
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

func newDeployment(name string, set map[string]string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: set},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: set}},
		},
	}
}

func ExampleRun() {
	seed := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "seed"}}
	seed.Spec.Template.Labels = map[string]string{"app": "store"}
	objects := []runtime.Object{
		newDeployment("store", map[string]string{"app": "store", "role": "server"}),
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "store"},
			Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "store"}, Ports: []corev1.ServicePort{{Port: 80}}},
		},
		seed,
	}

	findings, err := audit.Run(objects, audit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range findings {
		fmt.Println(f.Severity, f.Rule, f.Objects, f.Labels)
		fmt.Println(f.Fix)
	}
	// Output:
	// error service-selects-job [Service default/store Job default/seed] map[app:store]
	// Narrow the Service's selector, or take the label off the pods that run once. The label role=server tells them apart.
}

// A webhook checks each new object against those that its informers have added.
func ExampleAuditor_Check() {
	auditor, err := audit.New(audit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := auditor.Add(newDeployment("web", map[string]string{"app": "web"})); err != nil {
		log.Fatal(err)
	}
	raw := []byte(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "debug", "labels": {"app": "web"}}}`)

	findings, err := auditor.Check(&runtime.Unknown{Raw: raw}) // the request's Object.Raw
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range findings {
		fmt.Println(f.Severity, f.Message)
	}
	// Output: warning The selector of Deployment web also matches the pods of Pod debug.
}

func ExampleAuditor_Handler() {
	auditor, err := audit.New(audit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	handler := auditor.Handler(func(err error) { log.Print(err) }) // for AddEventHandler

	web, copied := newDeployment("web", map[string]string{"app": "web"}), newDeployment("copy", map[string]string{"app": "web"})
	handler.OnAdd(web, true)
	handler.OnAdd(copied, true)
	fmt.Println(len(auditor.Findings()))
	handler.OnDelete(copied)
	fmt.Println(len(auditor.Findings()))
	// Output:
	// 1
	// 0
}

// An operator warns when another workload's selector takes in the pods of its custom resource.
func ExampleCheck() {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "WorkerPool"}, &pool{})
	workers := &pool{ObjectMeta: metav1.ObjectMeta{Name: "workers"}}
	workers.Spec.Template.Labels = map[string]string{"app": "shop"}
	deployments := appsv1.DeploymentList{Items: []appsv1.Deployment{
		*newDeployment("shop", map[string]string{"app": "shop"}),
		*newDeployment("blog", map[string]string{"app": "blog"}),
	}}

	opts := audit.Options{Scheme: scheme, Kinds: []audit.Kind{{
		Group: "example.test", Kind: "WorkerPool",
		Template:  "spec.template",
		OwnLabels: map[string]string{"example.test/pool": "{name}"},
	}}}
	findings, err := audit.Check(workers, []runtime.Object{&deployments}, opts)
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range findings {
		fmt.Println(f.Severity, f.Message)
	}
	// Output: warning The selector of Deployment shop also matches the pods of WorkerPool workers.
}
