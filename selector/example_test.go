package selector_test

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

func ExampleOverlap() {
	mine, _ := labels.Parse("app=web,track!=canary")
	theirs, _ := labels.Parse("app in (api,web),tier=front")
	if witness, ok := selector.Overlap(mine, theirs); ok {
		fmt.Println("both match", witness)
	}
	// Output: both match app=web,tier=front
}

// Does a budget still protect every pod that a workload can have?
func ExampleCovers() {
	budget, _ := labels.Parse("app=web,track!=canary")
	workload, _ := labels.Parse("app=web")
	if counterexample, ok := selector.Covers(budget, workload); !ok {
		fmt.Println("unprotected:", counterexample)
	}
	// Output: unprotected: app=web,track=canary
}

func ExampleEquivalent() {
	fmt.Println(selector.Equivalent(parse("app=web"), parse("app in (web,db),app!=db")))
	// Output: true
}

func ExampleSatisfiable() {
	fmt.Println(selector.Satisfiable(parse("shard>4,shard<6,shard!=5")))
	// Output: shard=05 true
}

func ExampleIntersect() {
	fmt.Println(selector.Intersect(parse("app=web,!draft"), parse("app=web,tier=front")))
	// Output: app=web,!draft,tier=front
}

func ExampleFromLabelSelector() {
	pod := labels.Set{"app": "web"}
	missing, _ := selector.FromLabelSelector(nil)
	empty, _ := selector.FromLabelSelector(&metav1.LabelSelector{})
	fmt.Println(missing.Matches(pod), empty.Matches(pod))
	// Output: false true
}

func ExampleFromService() {
	var external corev1.Service // It has no selector.
	s, _ := selector.FromService(external.Spec.Selector)
	fmt.Println(s.Matches(labels.Set{"app": "web"}))
	// Output: false
}

func ExampleFromScale() {
	unpublished, _ := selector.FromScale("")
	fmt.Println(unpublished.Matches(labels.Set{"app": "web"}))
	// Output: false
}

func ExampleToString() {
	text, _ := selector.ToString(labels.Nothing())
	fmt.Printf("%q lists no pod, where %q lists all\n", text, labels.Nothing())
	// Output: "nothing,!nothing" lists no pod, where "" lists all
}

func ExampleToLabelSelector() {
	s, _ := selector.ToLabelSelector(parse("app=web,track!=canary"))
	fmt.Println(s.MatchLabels, s.MatchExpressions)
	// Output: map[app:web] [{track NotIn [canary]}]
}

func ExampleIndex() {
	index := selector.NewIndex[string]()
	index.Set("web", labels.SelectorFromSet(labels.Set{"app": "web"}))
	index.Set("db", labels.SelectorFromSet(labels.Set{"app": "db"}))
	for key := range index.Matching(map[string]string{"app": "web", "track": "canary"}) {
		fmt.Println("selected by", key)
	}
	fmt.Println("overlaps", slices.Sorted(index.Overlapping(parse("app!=web"))))
	// Output:
	// selected by web
	// overlaps [db]
}

func ExampleRouter() {
	var router selector.Router
	router.Set(types.NamespacedName{Namespace: "shop", Name: "web"}, parse("app=web"))
	router.Set(types.NamespacedName{Namespace: "blog", Name: "web"}, parse("app=web"))
	handler := router.Handler(func(owner types.NamespacedName) { fmt.Println("enqueue", owner) })

	before := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": "web"}}}
	after := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
	handler.OnUpdate(before, after) // as the pod informer would
	// Output: enqueue shop/web
}

func ExampleMapFunc() {
	type request struct{ types.NamespacedName } // As controller-runtime's reconcile.Request.
	var router selector.Router
	router.Set(types.NamespacedName{Namespace: "shop", Name: "web"}, parse("app=web"))

	toOwners := selector.MapFunc[metav1.Object, request](&router)
	fmt.Println(toOwners(context.Background(), &metav1.ObjectMeta{Namespace: "shop", Labels: labels.Set{"app": "web"}}))
	// Output: [shop/web]
}

func ExampleResolve() {
	deployment, store := object("probe", nil), object("store", nil)
	replicaSet := object("probe-5b6c", deployment)
	pods := []corev1.Pod{
		{ObjectMeta: *object("probe-5b6c-x", replicaSet)},
		{ObjectMeta: *object("store-0", store)},
		{ObjectMeta: *object("new-7f9d-y", object("new-7f9d", nil))},
	}
	cache := map[types.UID]metav1.Object{replicaSet.UID: replicaSet, store.UID: store}
	s := parse("app=web")

	lookup := func(_ string, ref metav1.OwnerReference) (metav1.Object, error) { return cache[ref.UID], nil }
	matches := selector.Resolve(deployment, s, selector.Items(pods), lookup)
	for _, pod := range matches.Owned {
		fmt.Println(pod.Name, "is ours")
	}
	for _, pod := range matches.Foreign {
		fmt.Println(pod.Object.Name, "belongs to", pod.Owner.Name)
	}
	for _, pod := range matches.Unknown {
		fmt.Println(pod.Object.Name, "waits for", pod.Missing.Name)
	}
	// Output:
	// probe-5b6c-x is ours
	// store-0 belongs to store
	// new-7f9d-y waits for new-7f9d
}

func ExampleClaimer() {
	owner := &appsv1.ReplicaSet{ObjectMeta: *object("web", nil)}
	left := &corev1.Pod{ObjectMeta: *object("debugged", &owner.ObjectMeta)}
	left.Labels, left.ResourceVersion = nil, "7"
	pods := []*corev1.Pod{left, {ObjectMeta: *object("web-x", &owner.ObjectMeta)}}

	claimed, err := selector.Claimer[*corev1.Pod]{
		Owner: owner, Kind: appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), Selector: parse("app=web"),
		Refresh: func(context.Context) (metav1.Object, error) { return owner, nil },
		Patch: func(_ context.Context, pod *corev1.Pod, patch []byte) error {
			fmt.Printf("patch %s: %s\n", pod.Name, patch)
			return nil
		},
	}.Claim(context.Background(), pods)
	fmt.Println(len(claimed), err)
	// Output:
	// patch debugged: {"metadata":{"uid":"debugged","resourceVersion":"7","ownerReferences":[]}}
	// 1 <nil>
}
