package operator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/test/internal/operator"
)

// BenchmarkThousandPools times the operator from its start until 1,000 copies of the sample, all in one namespace, have
// their children and workers. It then restarts the operator, which must write nothing.
func BenchmarkThousandPools(b *testing.B) {
	const pools = 1000
	for b.Loop() {
		b.StopTimer()
		s := install(b)
		sample, err := operator.ToPool(s.Manifests("samples")[0])
		s.Must(err)
		for i := range pools {
			s.Must(s.CreatePool(fmt.Sprint("pool-", i), sample.Spec))
		}
		changes, err := s.Watch(b.Context(), operator.PoolList())
		s.Must(err)

		start := time.Now()
		b.StartTimer()
		process := s.Start()
		awaitSettled(b, changes, pools)
		b.StopTimer()
		b.ReportMetric(time.Since(start).Seconds(), "s-to-converge")
		b.ReportMetric(process.Metric("process_cpu_seconds_total"), "operator-cpu-s")

		process.AwaitPasses(pools)
		footprint := process.Footprint()
		b.ReportMetric(footprint.HeapMiB, "heap-MiB")
		b.ReportMetric(footprint.ResidentMiB, "resident-MiB")
		requests := s.Requests(start)
		b.ReportMetric(float64(len(requests)), "requests")
		b.Log("converging:", tally(requests))
		var pods corev1.PodList
		s.Must(s.List(b.Context(), &pods, client.InNamespace(s.Namespace)))
		if want := pools * int(sample.Spec.Replicas); len(pods.Items) != want {
			b.Errorf("%d pods, want %d", len(pods.Items), want)
		}

		process.Kill()
		start = time.Now()
		process = s.Start()
		process.AwaitPasses(pools)
		b.ReportMetric(time.Since(start).Seconds(), "s-to-restart")
		b.Log("restarting:", tally(s.Requests(start)))
		if writes := s.Writes(start); len(writes) > 0 {
			b.Errorf("%d writes at rest, such as %v", len(writes), writes[0])
		}
		process.Kill()
		b.StartTimer()
	}
}

// awaitSettled follows a watch, since polling so many pools would slow the server.
func awaitSettled(b *testing.B, changes watch.Interface, pools int) {
	defer changes.Stop()
	deadline := time.After(15 * time.Minute)
	for done := map[string]bool{}; len(done) < pools; {
		select {
		case <-deadline:
			b.Fatalf("%d pools have settled", len(done))
		case change := <-changes.ResultChan():
			object, ok := change.Object.(*unstructured.Unstructured)
			if !ok {
				b.Fatalf("the watch ended: %v", change.Object)
			}
			pool, err := operator.ToPool(object)
			if err != nil {
				b.Fatal(err)
			}
			if done[pool.Name] = true; !settled(pool) {
				delete(done, pool.Name)
			}
		}
	}
}

func tally(requests []operator.Request) string {
	counts := map[string]int{}
	for _, r := range requests {
		counts[fmt.Sprintf("%s (%d)", r.Action(), r.ResponseStatus.Code)]++
	}
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[key], " ", key))
	}
	return strings.Join(parts, ", ")
}
