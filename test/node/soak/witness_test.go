//go:build node

package soak

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/test/internal/operator"
)

// A witness follows every version of the pods and pools, with none of the library's code. It uses bare reflectors,
// since an informer turns a list into single events, between which a pool could seem to have too many pods.
type witness struct {
	t  *testing.T
	mu sync.Mutex // Guards the rest.

	pods    map[types.UID]*corev1.Pod
	workers map[types.UID]*worker
	// excused has the pods that the soak deleted.
	excused map[types.UID]bool
	// limits has the replicas of each spell.
	limits map[string]int
	// outcomes has the first outcome that a status gave for each pod.
	outcomes map[string]operator.Outcome
	// listed is when a reflector last had to list, and so may have missed versions.
	listed time.Time
}

// A worker is what is known of one of a pool's pods.
type worker struct {
	pool, name, spell string
	// exit is main's exit code, if main ended before anyone deleted the pod.
	exit *int32
	// stopped says that after that the pod ended too, or was deleted by the operator.
	stopped bool
	// born is when the pod was first seen, failed when it was first seen to have failed, and gone when it was deleted.
	born, failed, gone time.Time
}

func newWitness(t *testing.T, config *rest.Config, namespace string) *witness {
	w := &witness{
		t: t, workers: map[types.UID]*worker{}, pods: map[types.UID]*corev1.Pod{}, excused: map[types.UID]bool{},
		limits: map[string]int{}, outcomes: map[string]operator.Outcome{},
	}
	pods := cache.NewListWatchFromClient(kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient(), "pods", namespace, fields.Everything())
	pools := dynamic.NewForConfigOrDie(config).
		Resource(schema.GroupVersionResource{Group: "evenkeel.example", Version: "v1", Resource: "workerpools"}).Namespace(namespace)
	for _, reflector := range []*cache.Reflector{
		cache.NewReflector(pods, &corev1.Pod{}, &store{w, w.seePod, func() { clear(w.pods) }}, 0),
		cache.NewReflector(&cache.ListWatch{
			ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return pools.List(ctx, o) },
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) { return pools.Watch(ctx, o) },
		}, &unstructured.Unstructured{}, &store{w, w.seePool, func() {}}, 0),
	} {
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() { reflector.RunWithContext(t.Context()) })
	}
	return w
}

// A store hands a reflector's objects to see, under the witness's lock. It calls reset before those of a list.
type store struct {
	*witness
	see   func(object any, deleted bool)
	reset func()
}

func (s *store) Add(object any) error    { return s.locked(func() { s.see(object, false) }) }
func (s *store) Update(object any) error { return s.Add(object) }
func (s *store) Delete(object any) error { return s.locked(func() { s.see(object, true) }) }
func (s *store) Resync() error           { return nil }
func (s *store) Replace(objects []any, _ string) error {
	return s.locked(func() {
		s.listed = time.Now()
		s.reset()
		for _, object := range objects {
			s.see(object, false)
		}
	})
}

func (s *store) locked(f func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	return nil
}

func active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// mainExit returns nil until the container named main has ended.
func mainExit(pod *corev1.Pod) *int32 {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == "main" && status.State.Terminated != nil {
			return &status.State.Terminated.ExitCode
		}
	}
	return nil
}

func (w *witness) seePod(object any, deleted bool) {
	pod := object.(*corev1.Pod)
	pool := operator.PoolOf(pod)
	if pool == "" {
		return
	}
	w.pods[pod.UID] = pod
	known := w.workers[pod.UID]
	if known == nil {
		known = &worker{pool: pool, name: pod.Name, spell: pod.Labels[spellLabel], born: time.Now()}
		w.workers[pod.UID] = known
		w.checkOvershoot(known)
	}
	if pod.DeletionTimestamp == nil && !deleted {
		known.exit = mainExit(pod)
	}
	known.stopped = known.exit != nil && !w.excused[pod.UID] && !active(pod)
	if pod.Status.Phase == corev1.PodFailed && known.failed.IsZero() {
		known.failed = time.Now()
	}
	if deleted {
		known.gone = time.Now()
		delete(w.pods, pod.UID)
	}
}

// checkOvershoot fails the test if a new pod is one more than its spell asked for. A pod that is first seen in a list
// may have lost the label that tells its spell.
func (w *witness) checkOvershoot(newest *worker) {
	var names []string
	for _, pod := range w.pods {
		if operator.PoolOf(pod) == newest.pool && active(pod) {
			names = append(names, pod.Name)
		}
	}
	if limit, ok := w.limits[newest.spell]; ok && len(names) > limit {
		w.t.Errorf("%s: %s overshoots %d replicas: %v", time.Now().Format(time.TimeOnly), newest.name, limit, names)
	}
}

func (w *witness) seePool(object any, _ bool) {
	pool, err := operator.ToPool(object.(*unstructured.Unstructured))
	if err != nil {
		w.t.Error(err)
	}
	for _, outcome := range pool.Status.Outcomes {
		if _, ok := w.outcomes[outcome.Pod]; !ok {
			w.outcomes[outcome.Pod] = outcome
		}
	}
}

func (w *witness) allow(spell string, replicas int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limits[spell] = replicas
}

// excuse notes that the soak is about to delete a pod.
func (w *witness) excuse(pod *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.excused[pod.UID] = true
}

// unstopped names a kind of sidecar that has yet to be seen stopped.
func (w *witness) unstopped() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pool := range []string{meshed, signalled, deaf} {
		if !slices.ContainsFunc(slices.Collect(maps.Values(w.workers)), func(k *worker) bool { return k.pool == pool && k.stopped }) {
			return fmt.Sprintf("no worker of %s has ended", pool)
		}
	}
	return ""
}
