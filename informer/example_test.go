package informer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func printNames[T informer.Object](objects []T, err error) {
	check(err)
	var names []string
	for _, obj := range objects {
		names = append(names, obj.GetName())
	}
	slices.Sort(names)
	fmt.Println(names)
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	clientset := fake.NewClientset(
		newPod("default", "ours", "app=web,example.com/managed-by=my-controller"),
		newPod("default", "foreign", "app=web"),
	)

	owned := informer.MustLabel("example.com/managed-by", "my-controller")
	factory, err := informer.NewFactory(informer.Options{Default: owned.Filters()})
	check(err)
	pods, err := informer.For(factory, corev1.Resource("pods"), clientset.CoreV1().Pods)
	check(err)
	go func() { check(factory.Run(ctx)) }()
	check(factory.WaitForSync(ctx))
	web, err := pods.List("default", labels.SelectorFromSet(labels.Set{"app": "web"}))

	printNames(web, err)
	// Output: [ours]
}

// Filters in a list are alternatives, and the parts of one filter must all hold.
func ExampleNewFactory() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	local := newPod("default", "local", "")
	local.Spec.NodeName = "node-1"
	clientset := fake.NewClientset(local, newPod("ingress", "proxy", "app=proxy"), newPod("default", "other-proxy", "app=proxy"))

	factory, err := informer.NewFactory(informer.Options{
		Resources: map[schema.GroupResource][]informer.Filter{
			corev1.Resource("pods"): {
				{Fields: fields.OneTermEqualSelector("spec.nodeName", "node-1")},
				{Labels: labels.SelectorFromSet(labels.Set{"app": "proxy"}), Namespaces: []string{"ingress", "egress"}},
			},
			corev1.Resource("nodes"): informer.Everything(),
		},
		Transform: informer.Compact(informer.CompactOptions{Share: true}),
	})
	check(err)

	pods, err := informer.For(factory, corev1.Resource("pods"), clientset.CoreV1().Pods)
	check(err)
	go func() { check(factory.Run(ctx)) }()
	check(factory.WaitForSync(ctx))
	printNames(pods.List("", nil))
	_, err = informer.For(factory, corev1.Resource("secrets"), clientset.CoreV1().Secrets)
	fmt.Println(err)
	// Output:
	// [local proxy]
	// informer of secrets: it has no filter: set Options.Default, or give it an entry in Options.Resources
}

func ExampleForClusterScoped() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	clientset := fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-1"}})

	factory, err := informer.NewFactory(informer.Options{Default: informer.Everything()})
	check(err)
	nodes, err := informer.ForClusterScoped(factory, corev1.Resource("nodes"), clientset.CoreV1().Nodes())
	check(err)
	go func() { check(factory.Run(ctx)) }()
	check(factory.WaitForSync(ctx))
	printNames(nodes.List("", nil))
	// Output: [node-1]
}

func ExampleForDynamic() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme, newPod("default", "here", ""), newPod("other", "there", ""))

	factory, err := informer.NewFactory(informer.Options{Default: []informer.Filter{{Namespaces: []string{"default"}}}})
	check(err)
	pods, err := informer.ForDynamic(factory, corev1.SchemeGroupVersion.WithResource("pods"), client)
	check(err)
	go func() { check(factory.Run(ctx)) }()
	check(factory.WaitForSync(ctx))
	printNames(pods.List("", nil))
	// Output: [here]
}

func ExampleForMetadata() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	types := metadatafake.NewTestScheme()
	check(metav1.AddMetaToScheme(types))
	client := metadatafake.NewSimpleMetadataClient(types, &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "token"},
	})

	factory, err := informer.NewFactory(informer.Options{Default: informer.Everything()})
	check(err)
	secrets, err := informer.ForMetadata(factory, corev1.SchemeGroupVersion.WithResource("secrets"), client)
	check(err)
	go func() { check(factory.Run(ctx)) }()
	check(factory.WaitForSync(ctx))
	printNames(secrets.List("default", nil))
	// Output: [token]
}

func ExampleHandler() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	clientset := fake.NewClientset(newPod("default", "a", "app=web"), newPod("default", "b", "app=web"))
	factory, err := informer.NewFactory(informer.Options{Default: informer.MustLabel("app", "web").Filters()})
	check(err)
	pods, err := informer.For(factory, corev1.Resource("pods"), clientset.CoreV1().Pods)
	check(err)
	go func() { check(factory.Run(ctx)) }()
	check(factory.WaitForSync(ctx))

	news := make(chan string, 2)
	_, err = pods.AddEventHandler(informer.Handler[*corev1.Pod]{
		Left:    func(_, pod *corev1.Pod) { news <- pod.Name + " now has app=" + pod.Labels["app"] },
		Deleted: func(pod *corev1.Pod) { news <- pod.Name + " is gone" },
	})
	check(err)

	_, err = clientset.CoreV1().Pods("default").Update(ctx, newPod("default", "a", "app=debug"), metav1.UpdateOptions{})
	check(err)
	fmt.Println(<-news)
	check(clientset.CoreV1().Pods("default").Delete(ctx, "b", metav1.DeleteOptions{}))
	fmt.Println(<-news)
	// Output:
	// a now has app=debug
	// b is gone
}

func ExampleFactory_WaitForSync() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	clientset := fake.NewClientset()
	clientset.PrependWatchReactor("pods", clienttesting.DefaultWatchReactor(nil, apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no rule allows it"))))

	factory, err := informer.NewFactory(informer.Options{Default: informer.Everything()})
	check(err)
	_, err = informer.For(factory, corev1.Resource("pods"), clientset.CoreV1().Pods)
	check(err)
	go func() { check(factory.Run(ctx)) }()
	err = factory.WaitForSync(ctx)
	fmt.Println(apierrors.IsForbidden(err), err)
	// Output: true cannot watch pods: forbidden: pods is forbidden: no rule allows it
}

func ExampleLabel_Stamp() {
	owned := informer.MustLabel("example.com/managed-by", "my-controller")
	job := &batchv1.Job{}
	job.Spec.Template.Labels = map[string]string{"app": "web", "example.com/managed-by": "the-user"}

	owned.Stamp(job, &job.Spec.Template)

	fmt.Println(job.Spec.Template.Labels)
	// Output: map[app:web example.com/managed-by:my-controller]
}

// A controller moves from a label that users can override to one of its own, while its pods run.
func ExampleKeeper() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "build", UID: "1"}}
	child := func(pod *corev1.Pod) runtime.Object {
		pod.OwnerReferences = append(pod.OwnerReferences, *metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job")))
		return pod
	}
	clientset := fake.NewClientset(job,
		child(newPod("default", "plain", "app.kubernetes.io/managed-by=my-controller")),
		child(newPod("default", "overridden", "app.kubernetes.io/managed-by=helm")),
		newPod("default", "foreign", "app.kubernetes.io/managed-by=my-controller"),
	)
	metadataClient := metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme())

	owned := informer.MustLabel("example.com/managed-by", "my-controller")
	older := labels.SelectorFromSet(labels.Set{"app.kubernetes.io/managed-by": "my-controller"})
	factory, err := informer.NewFactory(informer.Options{
		Default:   owned.Filters(older),
		Resources: map[schema.GroupResource][]informer.Filter{batchv1.Resource("jobs"): informer.Everything()},
	})
	check(err)
	keeper, err := informer.NewKeeper(factory, metadataClient, owned, informer.KeeperOptions{
		Resources: []schema.GroupVersionResource{corev1.SchemeGroupVersion.WithResource("pods")},
		Ours:      factory.ControlledBy(batchv1.Resource("jobs")),
	})
	check(err)

	_, err = informer.For(factory, batchv1.Resource("jobs"), clientset.BatchV1().Jobs)
	check(err)
	pods, err := informer.For(factory, corev1.Resource("pods"), clientset.CoreV1().Pods)
	check(err)
	left := make(chan string, 1)
	_, err = pods.AddEventHandler(informer.Handler[*corev1.Pod]{Left: func(_, pod *corev1.Pod) { left <- pod.Name }})
	check(err)

	go func() { check(factory.Run(ctx)) }()
	go func() { check(keeper.Start(ctx)) }()
	check(keeper.WaitForSweep(ctx)) // All our pods are in the cache: start to reconcile.
	check(keeper.WaitForMigration(ctx))
	check(factory.Drop(older))

	fmt.Println(<-left, "has left")
	printNames(pods.OwnedBy(job.UID))
	// Output:
	// foreign has left
	// [overridden plain]
}

func ExampleCompact() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	clientset := fake.NewClientset(replica(0, 0), replica(0, 1))

	compact := informer.Compact(informer.CompactOptions{Share: true, DropManagedFields: true})
	factory := informers.NewSharedInformerFactoryWithOptions(clientset, 0, informers.WithTransform(compact))

	pods := factory.Core().V1().Pods().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	replicas, err := pods.List(labels.Everything())
	check(err)
	fmt.Println("one copy of the containers:", &replicas[0].Spec.Containers[0] == &replicas[1].Spec.Containers[0])
	fmt.Println("managedFields:", len(replicas[0].ManagedFields))
	// Output:
	// one copy of the containers: true
	// managedFields: 0
}

// Any informer can have an indexed lister.
func ExampleNewLister() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	factory := informers.NewSharedInformerFactory(fake.NewClientset(newPod("default", "a", "app=web"), newPod("default", "b", "app=db")), 0)

	pods := informer.NewLister[*corev1.Pod](factory.Core().V1().Pods().Informer().GetIndexer(), corev1.Resource("pods"))

	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	printNames(pods.List("", labels.SelectorFromSet(labels.Set{"app": "web"})))
	// Output: [a]
}

func ExampleControllerUID() {
	pod := newPod("default", "web", "app=web")
	for _, owner := range []metav1.OwnerReference{
		{UID: "pool", Controller: new(true)},
		{UID: "bystander"},
		{Controller: new(true)},
	} {
		pod.OwnerReferences = []metav1.OwnerReference{owner}
		fmt.Printf("%q\n", informer.ControllerUID(pod))
	}
	// Output:
	// ["pool"]
	// []
	// []
}

func ExampleLabel_StampTemplate() {
	owned := informer.MustLabel("example.com/managed-by", "my-controller")
	job := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"template": map[string]any{}}}}
	check(owned.StampTemplate(job, "spec", "template"))
	fmt.Println(job.Object["spec"])
	// Output: map[template:map[metadata:map[labels:map[example.com/managed-by:my-controller]]]]
}
