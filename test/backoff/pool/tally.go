package pool

import (
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// A Tally follows the pods of a namespace through a watch of its own, so it misses none however soon it is deleted.
type Tally struct {
	mu      sync.Mutex // Guards the rest.
	created []time.Time
	active  map[types.UID]bool
	peak    int
}

// Watch starts a tally that lasts until the test ends.
func Watch(tb testing.TB, config *rest.Config, namespace string) *Tally {
	tb.Helper()
	t := &Tally{active: map[types.UID]bool{}}
	pods := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient()
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(pods, "pods", namespace, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { t.see(pod, true, false) },
			UpdateFunc: func(_, pod any) { t.see(pod, false, false) },
			DeleteFunc: func(pod any) { t.see(pod, false, true) },
		},
	})
	var running sync.WaitGroup
	tb.Cleanup(running.Wait)
	running.Go(func() { informer.RunWithContext(tb.Context()) })
	if !cache.WaitForCacheSync(tb.Context().Done(), informer.HasSynced) {
		tb.Fatal("the watch did not start")
	}
	return t
}

func (t *Tally) see(object any, added, deleted bool) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	pod := object.(*corev1.Pod)
	t.mu.Lock()
	defer t.mu.Unlock()
	if added {
		t.created = append(t.created, time.Now())
	}
	if phase := pod.Status.Phase; deleted || pod.DeletionTimestamp != nil || phase == corev1.PodFailed || phase == corev1.PodSucceeded {
		delete(t.active, pod.UID)
	} else {
		t.active[pod.UID] = true
	}
	t.peak = max(t.peak, len(t.active))
}

// Created returns when each pod appeared.
func (t *Tally) Created() []time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.created)
}

// Active returns how many pods have neither finished nor been deleted, and the most that there have been at once.
func (t *Tally) Active() (now, peak int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.active), t.peak
}
