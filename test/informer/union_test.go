package informer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// reads returns the requests that are not watches.
func reads(requests *kube.Requests) []string {
	return slices.DeleteFunc(requests.Take(), func(request string) bool { return strings.Contains(request, "watch=true") })
}

func TestUnionOfEachTypeWithoutGet(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, apiserver.Config(t))
	config := kube.User(t, s.config, allow("pods", "list", "watch"))
	s.createPod("p", "a=1,b=1")
	s.createPod("foreign", "c=1")
	factory := newFactory(t, informer.Options{Default: s.within(
		informer.Filter{Labels: selector("a=1")},
		informer.Filter{Labels: selector("b=1"), Fields: fields.OneTermEqualSelector("status.phase", "Running")},
	)})
	objects, err := informer.ForDynamic(factory, podsResource, dynamic.NewForConfigOrDie(config))
	must(t, err)
	partial, err := informer.ForMetadata(factory, podsResource, metadata.NewForConfigOrDie(config))
	must(t, err)
	journals := []*eventLog{
		record[*corev1.Pod](t, podsOf(t, factory, config)),
		record[*unstructured.Unstructured](t, objects),
		record[*metav1.PartialObjectMetadata](t, partial),
	}
	expect := func(event string) {
		t.Helper()
		for _, j := range journals {
			j.expect(t, event)
		}
	}
	background(t, factory.Run)
	must(t, factory.WaitForSync(t.Context()))
	expect("added p a=1,b=1")

	for range 5 {
		s.relabel("pods", "p", `{"a":"1","b":null}`)
		expect("updated p a=1")
		s.relabel("pods", "p", `{"a":null,"b":"1"}`)
		expect("updated p b=1")
	}
	s.setPhase("p", corev1.PodSucceeded)
	expect("left p b=1")
	s.relabel("pods", "p", `{"a":"1"}`)
	expect("added p a=1,b=1")
	s.relabel("pods", "p", `{"a":"2"}`)
	expect("left p a=2,b=1")
	must(t, factory.Check(nil))
}

func TestNamespacesAppearAsOne(t *testing.T) {
	t.Parallel()
	a, b, other := newSandbox(t, apiserver.Config(t)), newSandbox(t, apiserver.Config(t)), newSandbox(t, apiserver.Config(t))
	a.createPod("a", "")
	other.createPod("other", "")
	factory := newFactory(t, informer.Options{Default: []informer.Filter{{Namespaces: []string{a.namespace, b.namespace}}}})
	config, requests := kube.Record(a.config)
	events := record[*corev1.Pod](t, podsOf(t, factory, config))
	background(t, factory.Run)
	must(t, factory.WaitForSync(t.Context()))
	b.createPod("b", "")
	events.expect(t, "added a", "added b", "updated b")
	for _, request := range requests.Take() {
		if !strings.Contains(request, "/namespaces/") {
			t.Errorf("a Role would not allow %s", request)
		}
	}
}

func TestThousandsGoAtOnce(t *testing.T) {
	t.Parallel()
	const n = 2000
	s := newSandbox(t, apiserver.Config(t))
	core, all := s.client.CoreV1(), metav1.ListOptions{LabelSelector: "a=1"}
	inParallel(t, n, func(i int) error {
		_, err := core.Pods(s.namespace).Create(t.Context(), newPod(fmt.Sprint("p", i), "a=1"), metav1.CreateOptions{})
		if err == nil {
			_, err = core.ConfigMaps(s.namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: objectMeta(fmt.Sprint("c", i), "a=1")}, metav1.CreateOptions{})
		}
		return err
	})
	config, requests := kube.Record(s.config)
	factory := newFactory(t, informer.Options{Default: s.within(informer.Filter{Labels: selector("a=1")})})
	pods := record[*corev1.Pod](t, podsOf(t, factory, config))
	partial, err := informer.ForMetadata(factory, configMapsResource, metadata.NewForConfigOrDie(config))
	must(t, err)
	configMaps := record[*metav1.PartialObjectMetadata](t, partial)
	background(t, factory.Run)
	must(t, factory.WaitForSync(t.Context()))
	requests.Take()

	must(t, core.Pods(s.namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, all))
	kube.Eventually(t, "the pods to go", func() bool { return len(pods.Matching("deleted")) == n })
	if got := reads(requests); len(got) > 0 {
		t.Errorf("pods show that they are gone, yet there were %d reads", len(got))
	}

	// A ConfigMap's delete looks just like its leaving.
	start := time.Now()
	s.relabel("configmaps", "c0", `{"a":"2"}`)
	must(t, core.ConfigMaps(s.namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, all))
	kube.Eventually(t, "the ConfigMaps to go", func() bool {
		return len(configMaps.Matching("deleted")) == n-1 && len(configMaps.Matching("left c0 a=2")) == 1
	})
	got, elapsed := len(reads(requests)), time.Since(start)
	t.Logf("%d reads settled %d deletes in %v", got, n, elapsed)
	// Rounds slow down to one a second, and each takes at most ten reads.
	if most := 70 + 10*int(elapsed.Seconds()); got > most {
		t.Errorf("made %d reads, want at most %d", got, most)
	}
}

func TestAFinalizerHoldsAPodInTheCache(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, apiserver.Config(t))
	pods, pod := s.client.CoreV1().Pods(s.namespace), newPod("p", "a=1")
	pod.Finalizers = []string{"example.test/hold"}
	_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	must(t, err)
	s.deletePod("p")
	factory := newFactory(t, informer.Options{Default: s.within(informer.Filter{Labels: selector("a")})})
	events := record[*corev1.Pod](t, podsOf(t, factory, s.config))
	background(t, factory.Run)
	events.expect(t, "added p a=1")
	s.relabel("pods", "p", `{"a":null}`)
	events.expect(t, "left p")
	s.relabel("pods", "p", `{"a":"1"}`)
	events.expect(t, "added p a=1")
	_, err = pods.Patch(t.Context(), "p", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	must(t, err)
	events.expect(t, "deleted p a=1")
}

func TestUpdateOfACompactedObjectChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, apiserver.Config(t))
	pods := s.client.CoreV1().Pods(s.namespace)
	for i := range 9 {
		pod := fleet{templates: servedPods(t), replicas: 3}.pod(i)
		pod.Namespace, pod.ResourceVersion, pod.UID, pod.ManagedFields = "", "", "", nil
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		must(t, err)
	}
	want, err := pods.List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, opts := range []informer.CompactOptions{{}, share, lean} {
		factory := newFactory(t, informer.Options{Default: s.within(informer.Filter{}), Transform: informer.Compact(opts)})
		cached := podsOf(t, factory, s.config)
		background(t, factory.Run)
		must(t, factory.WaitForSync(t.Context()))
		for _, original := range want.Items {
			pod, err := cached.Get(s.namespace, original.Name)
			must(t, err)
			if (len(pod.ManagedFields) == 0) != opts.DropManagedFields {
				t.Errorf("%+v: %s has %d managers", opts, pod.Name, len(pod.ManagedFields))
			}
			pod, err = pods.Update(t.Context(), pod.DeepCopy(), metav1.UpdateOptions{})
			if must(t, err); !equality.Semantic.DeepEqual(pod, &original) {
				t.Errorf("%+v: writing %s back has changed it", opts, pod.Name)
			}
		}
	}
}
