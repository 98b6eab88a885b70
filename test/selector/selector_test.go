// Package selector_test holds selector, its audit and the command to a real API server, and times them.
package selector_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/evenkeel-k8s/evenkeel/selector"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func TestMain(m *testing.M) { apiserver.Main(m) }

// A site is a namespace of one test's own. No controller runs, so tests make ReplicaSets and pods themselves.
type site struct {
	client.Client
	t         *testing.T
	namespace string
}

func newSite(t *testing.T) site {
	config := apiserver.Config(t)
	c, err := client.New(config, client.Options{})
	must(t, err)
	namespace := kube.Namespace(t, config)
	return site{client.NewNamespacedClient(c, namespace), t, namespace}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (s site) create(object client.Object) {
	s.t.Helper()
	must(s.t, s.Create(s.t.Context(), object))
}

func (s site) meta(name string, set labels.Set, controller client.Object) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: name, Labels: set}
	if controller != nil {
		gvk, err := s.GroupVersionKindFor(controller)
		must(s.t, err)
		meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(controller, gvk)}
	}
	return meta
}

func template(container string, set labels.Set) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: set},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: container, Image: "registry.example/" + container}}},
	}
}

func (s site) pod(name string, set labels.Set, controller client.Object) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: s.meta(name, set, controller), Spec: template("main", set).Spec}
	s.create(pod)
	return pod
}

func (s site) replicaSet(name string, set labels.Set, controller client.Object) *appsv1.ReplicaSet {
	replicaSet := &appsv1.ReplicaSet{
		ObjectMeta: s.meta(name, set, controller),
		Spec:       appsv1.ReplicaSetSpec{Selector: metav1.SetAsLabelSelector(set), Template: template("probe", set)},
	}
	s.create(replicaSet)
	return replicaSet
}

// vpaStory makes a Deployment whose selector also matches a StatefulSet's pods.
func (s site) vpaStory() (*appsv1.Deployment, *appsv1.ReplicaSet) {
	broad, narrow := labels.Set{"stack": "search"}, labels.Set{"stack": "search", "role": "store"}
	probe := &appsv1.Deployment{
		ObjectMeta: s.meta("probe", nil, nil),
		Spec:       appsv1.DeploymentSpec{Selector: metav1.SetAsLabelSelector(broad), Template: template("probe", broad)},
	}
	s.create(probe)
	hashed := labels.Merge(broad, labels.Set{"pod-template-hash": "5b6c"})
	replicaSet := s.replicaSet("probe-5b6c", hashed, probe)
	s.pod("probe-5b6c-x", hashed, replicaSet)
	store := &appsv1.StatefulSet{
		ObjectMeta: s.meta("store", nil, nil),
		Spec:       appsv1.StatefulSetSpec{Selector: metav1.SetAsLabelSelector(narrow), Template: template("store", narrow)},
	}
	s.create(store)
	s.pod("store-0", narrow, store)
	s.pod("store-1", narrow, store)
	return probe, replicaSet
}

func TestVPAGetsOnlyItsTargetsPods(t *testing.T) {
	c, ctx := newSite(t), t.Context()
	target, replicaSet := c.vpaStory()
	scale, err := kubernetes.NewForConfigOrDie(apiserver.Config(t)).AppsV1().Deployments(c.namespace).GetScale(ctx, "probe", metav1.GetOptions{})
	must(t, err)
	s, err := selector.FromScale(scale.Status.Selector)
	must(t, err)

	lookup := func(namespace string, ref metav1.OwnerReference) (metav1.Object, error) {
		owner := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
		return owner, c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, owner)
	}
	var pods corev1.PodList
	must(t, c.List(ctx, &pods, client.MatchingLabelsSelector{Selector: s}))
	m := selector.Resolve(target, s, selector.Items(pods.Items), lookup)
	if len(pods.Items) != 3 || len(m.Owned) != 1 || m.Owned[0].Name != "probe-5b6c-x" || len(m.Foreign) != 2 || m.Foreign[0].Owner.Kind != "StatefulSet" {
		t.Errorf("of %d pods: %+v", len(pods.Items), m)
	}
	if m := selector.Resolve(replicaSet, s, selector.Items(pods.Items), selector.Direct); len(m.Owned) != 1 || len(m.Foreign) != 2 {
		t.Errorf("directly: %+v", m)
	}

	must(t, c.Delete(ctx, replicaSet))
	if m := selector.Resolve(target, s, selector.Items(pods.Items), lookup); len(m.Unknown) != 1 || !apierrors.IsNotFound(m.Unknown[0].Err) {
		t.Errorf("without the ReplicaSet: %+v", m)
	}
	c.replicaSet(replicaSet.Name, replicaSet.Labels, target)
	if m := selector.Resolve(target, s, selector.Items(pods.Items), lookup); len(m.Unknown) != 1 || len(m.Owned) != 0 {
		t.Errorf("with a namesake of the ReplicaSet: %+v", m)
	}
}

func TestServerAgreesWithWitnesses(t *testing.T) {
	c := newSite(t)
	lists := func(s labels.Selector, name string) bool {
		text, err := selector.ToString(s)
		must(t, err)
		pods, err := kubernetes.NewForConfigOrDie(apiserver.Config(t)).CoreV1().Pods(c.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: text})
		must(t, err)
		return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Name == name })
	}
	for i, pair := range [][2]string{{"n>4,n<6", "n!=5"}, {"a=", "a"}, {"a,a notin (x,x1)", "!b"}, {"n>9223372036854775806", "a in (,y)"}} {
		a, err := labels.Parse(pair[0])
		must(t, err)
		b, err := labels.Parse(pair[1])
		must(t, err)
		witness, _ := selector.Overlap(a, b)
		name := c.pod(fmt.Sprint("witness-", i), witness, nil).Name
		if !lists(a, name) || !lists(b, name) || !lists(selector.Intersect(a, b), name) || lists(labels.Nothing(), name) {
			t.Errorf("%q: the server disagrees about %v", pair, witness)
		}
	}
}

func TestClaim(t *testing.T) {
	c, ctx, web := newSite(t), t.Context(), labels.Set{"app": "web"}
	owner, rival := c.replicaSet("owner", web, nil), c.replicaSet("rival", web, nil)
	claimer := selector.Claimer[*corev1.Pod]{
		Owner: owner, Kind: appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), Selector: web.AsSelector(),
		Refresh: func(ctx context.Context) (metav1.Object, error) {
			fresh := &appsv1.ReplicaSet{}
			return fresh, c.Get(ctx, client.ObjectKeyFromObject(owner), fresh)
		},
		Patch: func(ctx context.Context, pod *corev1.Pod, patch []byte) error {
			return c.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
		},
	}
	expect := func(why string, pod *corev1.Pod, wantClaimed int, wantErr func(error) bool, wantOwners ...string) {
		t.Helper()
		claimed, err := claimer.Claim(ctx, []*corev1.Pod{pod})
		var owners []string
		stored := &corev1.Pod{}
		must(t, client.IgnoreNotFound(c.Get(ctx, client.ObjectKeyFromObject(pod), stored)))
		for _, ref := range stored.OwnerReferences {
			owners = append(owners, ref.Name)
		}
		if len(claimed) != wantClaimed || !wantErr(err) || !slices.Equal(owners, wantOwners) {
			t.Errorf("%s: claimed %d, error %v, owners %v", why, len(claimed), err, owners)
		}
	}
	none := func(err error) bool { return err == nil }

	pod := c.pod("shared", web, nil)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "keeper", UID: "keeper"}}
	must(t, c.Update(ctx, pod))
	expect("adoption keeps other owners", pod, 1, none, "keeper", "owner")
	must(t, c.Get(ctx, client.ObjectKeyFromObject(pod), pod))
	pod.Labels = nil
	must(t, c.Update(ctx, pod))
	expect("so does release", pod, 0, none, "keeper")
	expect("release of the only owner", c.pod("sole", nil, owner), 0, none)

	pod = c.pod("raced", web, nil)
	taken := pod.DeepCopy()
	taken.OwnerReferences = c.meta("", nil, rival).OwnerReferences
	must(t, c.Update(ctx, taken))
	expect("a rival was first", pod, 0, apierrors.IsConflict, "rival")

	pod = c.pod("replaced", web, nil)
	must(t, c.Delete(ctx, pod))
	expect("the pod is gone", pod, 0, none)
	c.pod("replaced", web, nil)
	expect("a namesake has its place", pod, 0, apierrors.IsConflict)

	must(t, c.Delete(ctx, owner))
	expect("the owner is gone", c.pod("late", web, nil), 0, apierrors.IsNotFound)
}

func TestRouterOnAnInformer(t *testing.T) {
	c := newSite(t)
	var router selector.Router
	for _, app := range []string{"web", "db"} {
		router.Set(types.NamespacedName{Namespace: c.namespace, Name: app}, labels.Set{"app": app}.AsSelector())
		router.Set(types.NamespacedName{Namespace: "elsewhere", Name: "stranger"}, labels.Everything())
	}
	var mu sync.Mutex
	var enqueued []string
	factory := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(apiserver.Config(t)), 0)
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(router.Handler(func(owner types.NamespacedName) {
		mu.Lock()
		defer mu.Unlock()
		enqueued = append(enqueued, owner.Name)
	}))
	must(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(t.Context().Done())

	pod := c.pod("p", labels.Set{"app": "web"}, nil)
	pod.Labels["app"] = "db"
	must(t, c.Update(t.Context(), pod))
	kube.Eventually(t, "the add and both sides of the update", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return slices.Equal(enqueued, []string{"web", "web", "db"})
	})
}

func TestRouterInControllerRuntime(t *testing.T) {
	router := &selector.Router{}
	pod := func(app string) *corev1.Pod {
		router.Set(types.NamespacedName{Namespace: "shop", Name: app}, labels.Set{"app": app}.AsSelector())
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: labels.Set{"app": app}}}
	}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()

	enqueue := handler.EnqueueRequestsFromMapFunc(selector.MapFunc[client.Object, reconcile.Request](router))
	enqueue.Update(t.Context(), event.UpdateEvent{ObjectOld: pod("web"), ObjectNew: pod("db")}, queue)
	if queue.Len() != 2 {
		t.Errorf("%d requests, want one for each owner", queue.Len())
	}
}
