package backoff

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/test/backoff/pool"
)

var sizes = []int{100, 1000, 10_000, 100_000}

// grown returns a workload at rest with n ready pods, in the random order of a cache. The throttle made them.
func grown(b *testing.B, n int) (*backoff.Throttle, backoff.Workload, time.Time) {
	clock := clocktesting.NewFakeClock(time.Now())
	throttle, err := backoff.New(backoff.Options{Clock: clock})
	if err != nil {
		b.Fatal(err)
	}
	running := testpod.New(corev1.RestartPolicyAlways, testpod.Exited("setup", 0).Init(), testpod.Ready("app"), testpod.Ready("proxy"))
	running.Status.Phase = corev1.PodRunning
	for _, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		running.Status.Conditions = append(running.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	parent := &pool.Pool{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "pool", UID: "6f1c"}}
	w := backoff.Workload{
		Parent: parent, Kind: pool.Kind, Replicas: int32(n), Template: &corev1.PodTemplateSpec{Spec: running.Spec}, Revision: "v1",
		Status: &parent.Status.Pods, Conditions: &parent.Status.Conditions,
		Save:   func(context.Context) error { return nil },
		Delete: func(context.Context, *corev1.Pod) error { return nil },
	}
	w.Create = func(_ context.Context, pod *corev1.Pod) error {
		pod.CreationTimestamp, pod.Status = metav1.NewTime(clock.Now()), *running.Status.DeepCopy()
		w.Pods = append(w.Pods, pod)
		return nil
	}
	for int(w.Status.Ready) < n {
		if _, err := throttle.Reconcile(b.Context(), w); err != nil {
			b.Fatal(err)
		}
		clock.Step(5 * time.Second)
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(n, func(i, j int) { w.Pods[i], w.Pods[j] = w.Pods[j], w.Pods[i] })
	return throttle, w, clock.Now()
}

func BenchmarkDecide(b *testing.B) {
	looping := testpod.New(corev1.RestartPolicyAlways, testpod.Exited("setup", 0).Init(), testpod.BackingOff("app", 1), testpod.Ready("proxy"))
	for _, n := range sizes {
		b.Run(fmt.Sprint("pods=", n), func(b *testing.B) {
			throttle, w, now := grown(b, n)
			in := backoff.Input{Key: "pool", Replicas: w.Replicas, Pods: w.Pods, Revision: w.Revision, State: w.Status.State, Now: now}
			decide := func(b *testing.B) {
				var d backoff.Decision
				var err error
				for b.Loop() {
					if d, err = throttle.Decide(in); err != nil {
						b.Fatal(err)
					}
				}
				state, _ := json.Marshal(d.State)
				b.ReportMetric(float64(len(state)), "state-B")
				reportPerPod(b, n)
			}

			// This shows what it costs to reach the pods once they no longer fit in the processor's caches.
			b.Run("a bare count of ready pods", func(b *testing.B) {
				for b.Loop() {
					ready := 0
					for _, pod := range in.Pods {
						if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, isReady) {
							ready++
						}
					}
					if ready != n {
						b.Fatalf("%d pods are ready", ready)
					}
				}
				reportPerPod(b, n)
			})
			b.Run("at rest", decide)
			b.Run("at rest through Reconcile", func(b *testing.B) {
				w.Save = func(context.Context) error { return errors.New("a write at rest") }
				for b.Loop() {
					if _, err := throttle.Reconcile(b.Context(), w); err != nil {
						b.Fatal(err)
					}
				}
				reportPerPod(b, n)
			})
			in.Replicas /= 2
			b.Run("scaled down by half", decide)
			in.Replicas = w.Replicas
			for i, pod := range in.Pods {
				switch i % 3 {
				case 1:
					pod.Status = *looping.Status.DeepCopy()
				case 2:
					pod.Status = rejected
				}
			}
			b.Run("a third looping and a third rejected", decide)
		})
	}
}

func isReady(c corev1.PodCondition) bool {
	return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
}

func reportPerPod(b *testing.B, n int) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(n), "ns/pod")
}
