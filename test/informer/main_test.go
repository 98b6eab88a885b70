// Package informer_test runs package informer against a real API server, and beside its peers.
package informer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/internal/journal"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func TestMain(m *testing.M) {
	klog.SetLogger(klog.Logger{})
	ctrllog.SetLogger(klog.Background())
	apiserver.Main(m)
}

var (
	podsResource       = corev1.SchemeGroupVersion.WithResource("pods")
	configMapsResource = corev1.SchemeGroupVersion.WithResource("configmaps")
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func selector(text string) labels.Selector {
	parsed, err := labels.Parse(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func allow(resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
}

// background calls run until the test ends or stop is called, both of which wait for it.
func background(tb testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(tb.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			tb.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	tb.Cleanup(stop)
	return stop
}

// inParallel calls f for each number below n.
func inParallel(tb testing.TB, n int, f func(i int) error) {
	tb.Helper()
	const workers = 16
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := w; i < n; i += workers {
				if err := f(i); err != nil {
					tb.Error(err)
					return
				}
			}
		})
	}
	if wg.Wait(); tb.Failed() {
		tb.FailNow()
	}
}

// sandbox is a namespace, with an administrator's access.
type sandbox struct {
	tb        testing.TB
	config    *rest.Config
	client    kubernetes.Interface
	namespace string
}

func newSandbox(tb testing.TB, config *rest.Config) *sandbox {
	return &sandbox{tb, config, kubernetes.NewForConfigOrDie(config), kube.Namespace(tb, config)}
}

func objectMeta(name, set string, owners ...metav1.OwnerReference) metav1.ObjectMeta {
	parsed, _ := labels.ConvertSelectorToLabelsMap(set)
	return metav1.ObjectMeta{Name: name, Labels: parsed, OwnerReferences: owners}
}

func newPod(name, set string, owners ...metav1.OwnerReference) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: objectMeta(name, set, owners...),
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "registry.example/main:1"}}},
	}
}

// createPod makes a pod that is Running.
func (s *sandbox) createPod(name, set string, owners ...metav1.OwnerReference) {
	s.tb.Helper()
	_, err := s.client.CoreV1().Pods(s.namespace).Create(s.tb.Context(), newPod(name, set, owners...), metav1.CreateOptions{})
	must(s.tb, err)
	s.setPhase(name, corev1.PodRunning)
}

func (s *sandbox) setPhase(name string, phase corev1.PodPhase) {
	s.tb.Helper()
	patch := fmt.Appendf(nil, `{"status":{"phase":%q}}`, phase)
	_, err := s.client.CoreV1().Pods(s.namespace).Patch(s.tb.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	must(s.tb, err)
}

// relabel applies a merge patch to an object's labels.
func (s *sandbox) relabel(resource, name, patch string) {
	s.tb.Helper()
	must(s.tb, s.client.CoreV1().RESTClient().Patch(types.MergePatchType).Namespace(s.namespace).Resource(resource).Name(name).
		Body([]byte(`{"metadata":{"labels":`+patch+`}}`)).Do(s.tb.Context()).Error())
}

func (s *sandbox) deletePod(name string) {
	s.tb.Helper()
	must(s.tb, s.client.CoreV1().Pods(s.namespace).Delete(s.tb.Context(), name, metav1.DeleteOptions{}))
}

// createOwner makes a ConfigMap that stands for a controller's custom resource, and returns a reference to it.
func (s *sandbox) createOwner(name string) metav1.OwnerReference {
	s.tb.Helper()
	owner, err := s.client.CoreV1().ConfigMaps(s.namespace).Create(s.tb.Context(), &corev1.ConfigMap{ObjectMeta: objectMeta(name, "")}, metav1.CreateOptions{})
	must(s.tb, err)
	return *metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))
}

// within confines filters to the sandbox.
func (s *sandbox) within(filters ...informer.Filter) []informer.Filter {
	for i := range filters {
		filters[i].Namespaces = []string{s.namespace}
	}
	return filters
}

func newFactory(tb testing.TB, opts informer.Options) *informer.Factory {
	tb.Helper()
	factory, err := informer.NewFactory(opts)
	must(tb, err)
	return factory
}

func podsOf(tb testing.TB, factory *informer.Factory, config *rest.Config) *informer.Informer[*corev1.Pod] {
	tb.Helper()
	pods, err := informer.For(factory, podsResource.GroupResource(), kubernetes.NewForConfigOrDie(config).CoreV1().Pods)
	must(tb, err)
	return pods
}

func names(store cache.Store) string {
	var all []string
	for _, item := range store.List() {
		all = append(all, item.(metav1.Object).GetName())
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

type eventLog struct{ *journal.Journal }

func record[T informer.Object](tb testing.TB, source journal.Source) *eventLog {
	return &eventLog{journal.Record[T](tb, source)}
}

// expect waits for as many events as are wanted, checks them in any order, and forgets them.
func (j *eventLog) expect(tb testing.TB, want ...string) {
	tb.Helper()
	kube.Eventually(tb, fmt.Sprint("events ", want), func() bool { return len(j.Matching("")) >= len(want) })
	got := slices.Sorted(slices.Values(j.Take()))
	if slices.Sort(want); !slices.Equal(got, want) {
		tb.Fatalf("got events %q, want %q", got, want)
	}
}

func wantError(tb testing.TB, err error, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			tb.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}
