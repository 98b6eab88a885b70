package apply_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/apply"
)

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"level": value}}
}

// shop stands in for a custom resource.
func shop() apply.Object {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "shop", UID: "1"}}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleApplier_Sync() {
	ctx, parent := context.Background(), shop()
	client := apply.ForDynamic(dynamicfake.NewSimpleDynamicClient(scheme.Scheme), nil)
	applier := must(apply.New(client, "example.com/applied", apply.Options{}))

	report := must(applier.Sync(ctx, parent, nil, []apply.Object{configMap("web", "info"), configMap("db", "info")}))
	fmt.Println(report)

	// A controller has these from its cache.
	observed := []apply.Object{report.Results[0].Object(), report.Results[1].Object()}
	report = must(applier.Sync(ctx, parent, observed, []apply.Object{configMap("web", "debug")}))
	for _, result := range report.Results {
		fmt.Println(result)
	}
	// Output:
	// 2 created
	// Updated ConfigMap shop/web (Differs): data.level
	// Deleted ConfigMap shop/db (NotDesired)
}

func ExampleApplier_Apply() {
	ctx, parent := context.Background(), shop()
	client := apply.ForDynamic(dynamicfake.NewSimpleDynamicClient(scheme.Scheme), nil)
	applier := must(apply.New(client, "example.com/applied", apply.Options{}))

	var observed apply.Object
	for range 2 {
		result := must(applier.Apply(ctx, parent, observed, configMap("web", "info")))
		observed = result.Object()
		fmt.Println(result.Action, "for", metav1.GetControllerOf(observed).Name)
	}
	// Output:
	// Created for shop
	// Unchanged for shop
}

func ExampleApplier_DryRun() {
	ctx, parent := context.Background(), shop()
	client := apply.ForDynamic(dynamicfake.NewSimpleDynamicClient(scheme.Scheme), nil)
	applier := must(apply.New(client, "example.com/applied", apply.Options{}))
	observed := must(applier.Apply(ctx, parent, nil, configMap("web", "info"))).Object()

	fmt.Print(must(applier.DryRun().Sync(ctx, parent, []apply.Object{observed}, []apply.Object{configMap("web", "debug")})).Diff())
	// Output:
	// Updated ConfigMap shop/web (Differs): data.level
	//   ~ data.level: "info" -> "debug"
}

// An operator that takes over from metacontroller, and whose children have immutable fields.
func ExampleNew() {
	client := must(apply.ForConfig(&rest.Config{Host: "https://cluster.invalid"}))
	_, err := apply.New(client, "example.com/applied", apply.Options{
		Merge: merge.Options{AdoptAnnotations: []string{merge.MetacontrollerAnnotation}},
		Kinds: map[schema.GroupKind]apply.Policy{
			{Group: "batch", Kind: "Job"}:        {Strategy: apply.RecreateIfImmutable},
			{Group: "apps", Kind: "StatefulSet"}: {Strategy: apply.RecreateIfImmutable, Propagation: metav1.DeletePropagationOrphan},
		},
	})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleItems() {
	configMaps := corev1.ConfigMapList{Items: []corev1.ConfigMap{*configMap("web", "info"), *configMap("db", "info")}}
	var services corev1.ServiceList
	for _, object := range apply.Items(&configMaps, &services) {
		fmt.Println(object.GetName())
	}
	// Output:
	// web
	// db
}

func ExampleParentOf() {
	client := apply.ForDynamic(dynamicfake.NewSimpleDynamicClient(scheme.Scheme), nil)
	applier := must(apply.New(client, "example.com/applied", apply.Options{}))
	dashboard := configMap("shop-dashboard", "info")
	dashboard.Namespace = "monitoring"
	child := must(applier.Apply(context.Background(), shop(), nil, dashboard)).Object()

	parent, _ := apply.ParentOf(child)
	fmt.Println(len(child.GetOwnerReferences()), "owner references; parent", parent)
	// Output: 0 owner references; parent ServiceAccount shop/shop
}
