package informer_test

import (
	"context"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

func newPod(namespace, name, set string) *corev1.Pod {
	parsed, _ := labels.ConvertSelectorToLabelsMap(set)
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: parsed},
	}
}

func toUnstructured(obj runtime.Object) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		panic(err)
	}
	return &unstructured.Unstructured{Object: content}
}

func newMetadataFake(t *testing.T) *metadatafake.FakeMetadataClient {
	types := metadatafake.NewTestScheme()
	must(t, metav1.AddMetaToScheme(types))
	return metadatafake.NewSimpleMetadataClient(types)
}

func TestFakes(t *testing.T) {
	onFake(t, "typed", func(pod *corev1.Pod) *corev1.Pod { return pod },
		func(_ *testing.T, f *informer.Factory) (clienttesting.ObjectTracker, *informer.Informer[*corev1.Pod], error) {
			c := fake.NewClientset()
			pods, err := informer.For(f, podsResource, c.CoreV1().Pods)
			return c.Tracker(), pods, err
		})
	onFake(t, "dynamic", func(pod *corev1.Pod) *unstructured.Unstructured { return toUnstructured(pod) },
		func(_ *testing.T, f *informer.Factory) (clienttesting.ObjectTracker, *informer.Informer[*unstructured.Unstructured], error) {
			c := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
			pods, err := informer.ForDynamic(f, keptPods[0], c)
			return c.Tracker(), pods, err
		})
	onFake(t, "metadata", func(pod *corev1.Pod) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{TypeMeta: pod.TypeMeta, ObjectMeta: pod.ObjectMeta}
	}, func(t *testing.T, f *informer.Factory) (clienttesting.ObjectTracker, *informer.Informer[*metav1.PartialObjectMetadata], error) {
		c := newMetadataFake(t)
		pods, err := informer.ForMetadata(f, keptPods[0], c)
		return c.Tracker(), pods, err
	})
}

// onFake takes one kind of fake through filters, a union, a keeper and a migration.
func onFake[T informer.Object](t *testing.T, name string, convert func(*corev1.Pod) T, setUp func(*testing.T, *informer.Factory) (clienttesting.ObjectTracker, *informer.Informer[T], error)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			factory := newFactory(t, []informer.Filter{{Labels: owned.Selector()}, {Labels: selector("old=1"), Namespaces: []string{"x"}}})
			tracker, pods, err := setUp(t, factory)
			must(t, err)
			create := func(namespace, name, set string) {
				must(t, tracker.Create(keptPods[0], convert(newPod(namespace, name, set)), namespace))
			}
			relabel := func(name, set string) { must(t, tracker.Update(keptPods[0], convert(newPod("x", name, set)), "x")) }
			create("x", "p", "old=1")
			create("y", "elsewhere", "old=1")
			create("x", "ours", "")
			events := record[T](t, pods)
			background(t, factory.Run)
			must(t, factory.WaitForSync(t.Context()))
			create("x", "unmatched", "other=1")
			events.expect(t, "added p old=1")

			for _, step := range [][2]string{{"own=1", "updated p own=1"}, {"other=1", "left p other=1"}, {"old=1", "added p old=1"}} {
				relabel("p", step[0])
				events.expect(t, step[1])
			}

			keeper, err := informer.NewKeeper(factory, newMetadataFake(t), owned, informer.KeeperOptions{Resources: keptPods, Ours: namedOurs})
			must(t, err)
			background(t, keeper.Start)
			must(t, keeper.WaitForMigration(t.Context()))
			events.expect(t, "added ours own=1")
			relabel("ours", "other=1")
			events.expect(t, "updated ours other=1,own=1")

			must(t, factory.Drop(selector("old=1")))
			events.expect(t, "left p old=1")
			must(t, tracker.Delete(keptPods[0], "x", "ours"))
			events.expect(t, "deleted ours other=1,own=1")
		})
	})
}

func TestFakesHonourFieldSelectors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fake.NewClientset(newPod("x", "p", ""))
		factory := newFactory(t, []informer.Filter{{Fields: fields.ParseSelectorOrDie("spec.nodeName=n,spec.hostNetwork=false,status.phase!=Failed")}})
		pods, err := informer.For(factory, podsResource, c.CoreV1().Pods)
		must(t, err)
		events := record[*corev1.Pod](t, pods)
		background(t, factory.Run)
		events.expect(t)

		pod := newPod("x", "p", "")
		update := func(ctx context.Context) {
			_, err := c.CoreV1().Pods("x").Update(ctx, pod, metav1.UpdateOptions{})
			must(t, err)
		}
		pod.Spec.NodeName = "n"
		update(t.Context())
		events.expect(t, "added p")
		pod.Status.Phase = corev1.PodFailed
		update(t.Context())
		events.expect(t, "left p")
	})
}
