package informer_test

import (
	"flag"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic/dynamiclister"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

var long = flag.Bool("long", false, "also measure the heap of 100,000 pods, which takes minutes")

var (
	share = informer.CompactOptions{Share: true}
	lean  = informer.CompactOptions{Share: true, DropManagedFields: true}

	stock     = clientGo("client-go", nil)
	stripped  = clientGo("client-go-stripped", ctrlcache.TransformStripManagedFields)
	byDefault = evenkeel("default", informer.CompactOptions{})

	typedContenders = []contender{stock, stripped, byDefault, evenkeel("Share", share), evenkeel("Share+Drop", lean)}
	otherContenders = []contender{
		controllerRuntime("controller-runtime", false, nil),
		controllerRuntime("controller-runtime-stripped", false, ctrlcache.TransformStripManagedFields),
		controllerRuntime("controller-runtime+factory", true, nil),
		controllerRuntime("controller-runtime+Share+Drop", true, func() cache.TransformFunc { return informer.Compact(lean) }),
		clientGo("client-go+Compact", func() cache.TransformFunc { return informer.Compact(informer.CompactOptions{}) }),
	}
	dynamicContenders = []contender{
		clientGoDynamic("client-go", nil),
		clientGoDynamic("client-go-stripped", ctrlcache.TransformStripManagedFields),
		evenkeelDynamic("default", informer.CompactOptions{}),
		evenkeelDynamic("Share", share),
		evenkeelDynamic("Share+Drop", lean),
	}
)

// liveHeap returns the bytes in use, once pools have been emptied and tables pruned.
func liveHeap() float64 {
	for range 3 {
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkHeap reports all that a synced informer keeps alive, for each pod: objects, store, indexes and tables.
func BenchmarkHeap(b *testing.B) {
	for _, c := range []struct {
		pods, replicas int
		format         string
		contenders     []contender
	}{
		{10_000, 10, "protobuf", slices.Concat(typedContenders, otherContenders)},
		{10_000, 1, "protobuf", typedContenders},
		{10_000, 100, "protobuf", typedContenders},
		{1_000, 10, "protobuf", typedContenders},
		{100_000, 10, "protobuf", typedContenders},
		{3_000, 10, "corpus", typedContenders},
		{1_000, 10, "json", typedContenders},
		{1_000, 10, "unstructured", dynamicContenders},
	} {
		b.Run(fmt.Sprintf("%s/pods=%d/replicas=%d", c.format, c.pods, c.replicas), func(b *testing.B) {
			if c.pods > 10_000 && !*long {
				b.Skip("needs -long")
			}
			f := fleet{templates: servedPods(b), replicas: c.replicas}
			if c.format == "corpus" {
				f.templates = serve(b, corpusPods(b)...)
			}
			list := streamedList(f, c.pods, c.format == "json" || c.format == "unstructured")
			heap := map[string]float64{}
			for _, contender := range c.contenders {
				b.Run(contender.name, func(b *testing.B) {
					for b.Loop() {
						config, _ := list.replay(b)
						before := liveHeap()
						pods, stop := contender.start(b, config)
						heap[contender.name] = (liveHeap() - before) / float64(len(pods.GetStore().ListKeys()))
						stop()
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(heap[contender.name], "B/pod")
					b.ReportMetric(heap[stock.name]/heap[contender.name], "x-client-go")
					if heap[stripped.name] > 0 {
						b.ReportMetric(heap[stripped.name]/heap[contender.name], "x-stripped")
					}
				})
			}
		})
	}
}

// race times the contenders in turns, so that they meet the same machine, and logs each median beside the first's.
func race(b *testing.B, contenders []contender, items int, measure func(contender) time.Duration) {
	times := make([][]time.Duration, len(contenders))
	for b.Loop() {
		for round := range 7 {
			for turn := range contenders {
				i := (round + turn) % len(contenders) // A server has a rhythm of its own, so the order changes.
				runtime.GC()
				times[i] = append(times[i], measure(contenders[i]))
			}
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[len(times[i])/2].Seconds() }
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		b.Logf("%-30s %6.0f ms (%d to %d) %8.0f/s %5.2fx the time of %s", c.name, 1000*median(i),
			slices.Min(times[i]).Milliseconds(), slices.Max(times[i]).Milliseconds(), float64(items)/median(i), median(i)/median(0), contenders[0].name)
	}
}

func timeSync(b *testing.B, c contender, config *rest.Config, want int) time.Duration {
	start := time.Now()
	pods, stop := c.start(b, config)
	elapsed := time.Since(start)
	if stop(); len(pods.GetStore().ListKeys()) != want {
		b.Fatalf("%s has %d pods, want %d", c.name, len(pods.GetStore().ListKeys()), want)
	}
	return elapsed
}

func BenchmarkFirstSync(b *testing.B) {
	contenders := []contender{stock, byDefault, evenkeel("Share", share), otherContenders[2]}
	replayed := func(pods int, json bool, contenders []contender) func(*testing.B) {
		return func(b *testing.B) {
			list := streamedList(fleet{templates: servedPods(b), replicas: 10}, pods, json)
			race(b, contenders, pods, func(c contender) time.Duration {
				config, _ := list.replay(b)
				return timeSync(b, c, config, pods)
			})
		}
	}
	b.Run("replayed/pods=10000", replayed(10_000, false, contenders[:3]))
	b.Run("replayed-unstructured/pods=500", replayed(500, true, slices.Delete(slices.Clone(dynamicContenders[:4]), 1, 2)))
	b.Run("server/pods=10000", func(b *testing.B) {
		config := serverWith(b, fleet{templates: servedPods(b), replicas: 10}, 10_000)
		race(b, contenders, 10_000, func(c contender) time.Duration { return timeSync(b, c, config, 10_000) })
	})
}

// feed sends events to an informer, and returns when its handler has had them all.
func feed(b *testing.B, pods cache.SharedIndexInformer, to io.Writer, events *recording, lastVersion int) time.Duration {
	done, last := make(chan struct{}), strconv.Itoa(lastVersion)
	seen := func(obj any) {
		if obj.(*corev1.Pod).ResourceVersion == last {
			close(done)
		}
	}
	handler, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, obj any) { seen(obj) }})
	must(b, err)
	kube.Eventually(b, "the handler to sync", handler.HasSynced)
	start := time.Now()
	_, err = to.Write(events.data)
	must(b, err)
	<-done
	elapsed := time.Since(start)
	must(b, cache.ShutDownEventHandler(pods, handler))
	return elapsed
}

func BenchmarkEvents(b *testing.B) {
	const pods, updates, firstVersion = 2_000, 6_000, 20_000_000
	f := fleet{templates: servedPods(b), replicas: 10}
	list, events := streamedList(f, pods, false), &recording{}
	for i := range updates {
		pod := f.pod(i * 7919 % pods)
		pod.ResourceVersion = strconv.Itoa(firstVersion + i)
		pod.Status.ContainerStatuses[0].RestartCount = int32(i)
		events.add(watch.Modified, pod)
	}
	race(b, []contender{stock, byDefault, evenkeel("Share", share)}, updates, func(c contender) time.Duration {
		config, more := list.replay(b)
		informer, stop := c.start(b, config)
		defer stop()
		return feed(b, informer, more, events, firstVersion+updates-1)
	})
}

// BenchmarkChurn replaces every pod twenty times, by pods of new workloads.
func BenchmarkChurn(b *testing.B) {
	const pods, generations, firstVersion = 1_000, 20, 20_000_000
	f := fleet{templates: servedPods(b), replicas: 10}
	list, version := streamedList(f, pods, false), firstVersion
	var rounds []*recording
	for range generations {
		old, round := f, &recording{}
		f.generation++
		for i := range pods {
			gone, pod := old.pod(i), f.pod(i)
			gone.ResourceVersion, pod.ResourceVersion = strconv.Itoa(version+1), strconv.Itoa(version+2)
			version += 2
			round.add(watch.Deleted, gone)
			round.add(watch.Added, pod)
		}
		rounds = append(rounds, round)
	}
	for _, c := range []contender{stock, byDefault, evenkeel("Share", share)} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				config, more := list.replay(b)
				before := liveHeap()
				informer, stop := c.start(b, config)
				b.ReportMetric((liveHeap()-before)/pods, "B/pod@0")
				for i, round := range rounds {
					feed(b, informer, more, round, firstVersion+2*pods*(i+1))
					if i+1 == 1 || (i+1)%10 == 0 {
						b.ReportMetric((liveHeap()-before)/pods, fmt.Sprintf("B/pod@%d", i+1))
					}
				}
				stop()
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkList finds the 10 pods of a workload among 10,000. It asks for one workload after another, so that the
// answer is not in the processor's cache.
func BenchmarkList(b *testing.B) {
	const pods, replicas = 10_000, 10
	f := fleet{templates: servedPods(b), replicas: replicas}
	var one, several []labels.Selector
	var samples []*corev1.Pod
	for i := 0; i < pods; i += replicas {
		pod := f.pod(i)
		samples = append(samples, pod)
		one = append(one, labels.SelectorFromSet(labels.Set{"pod-template-hash": pod.Labels["pod-template-hash"]}))
		several = append(several, labels.SelectorFromSet(pod.Labels))
	}
	cached := func(c contender, list *recording) cache.Indexer {
		config, _ := list.replay(b)
		informer, _ := c.start(b, config)
		return informer.GetIndexer()
	}
	compare := func(name string, peer, ours func(workload int) int) {
		var peerTime float64
		for _, side := range []string{"client-go", "evenkeel"} {
			b.Run(name+"/"+side, func(b *testing.B) {
				list := map[string]func(int) int{"client-go": peer, "evenkeel": ours}[side]
				list(0) // This builds the index.
				for i := 0; b.Loop(); i++ {
					if n := list(i * 7919 % len(samples)); n != replicas {
						b.Fatalf("found %d pods", n)
					}
				}
				if each := float64(b.Elapsed()) / float64(b.N); side == "client-go" {
					peerTime = each
				} else {
					b.ReportMetric(peerTime/each, "x-client-go")
				}
			})
		}
	}

	list := streamedList(f, pods, false)
	peer, ours := corelisters.NewPodLister(cached(stock, list)), informer.NewLister[*corev1.Pod](cached(byDefault, list), podsResource.GroupResource())
	compare("one-label", func(w int) int { return count(peer.List(one[w])) }, func(w int) int { return count(ours.List("", one[w])) })
	compare("all-labels", func(w int) int { return count(peer.List(several[w])) }, func(w int) int { return count(ours.List("", several[w])) })
	compare("one-label-in-namespace",
		func(w int) int { return count(peer.Pods(samples[w].Namespace).List(one[w])) },
		func(w int) int { return count(ours.List(samples[w].Namespace, one[w])) })
	compare("by-owner",
		func(w int) int {
			all, _ := peer.List(labels.Everything())
			return len(slices.DeleteFunc(all, func(pod *corev1.Pod) bool { return pod.OwnerReferences[0].UID != samples[w].OwnerReferences[0].UID }))
		},
		func(w int) int { return count(ours.OwnedBy(samples[w].OwnerReferences[0].UID)) })

	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	for _, item := range cached(stock, list).List() {
		pod, u := item.(*corev1.Pod), &unstructured.Unstructured{}
		u.SetNamespace(pod.Namespace)
		u.SetName(pod.Name)
		u.SetLabels(pod.Labels)
		must(b, indexer.Add(u))
	}
	dynamicPeer, dynamicOurs := dynamiclister.New(indexer, podsResource), informer.NewLister[*unstructured.Unstructured](indexer, podsResource.GroupResource())
	compare("unstructured", func(w int) int { return count(dynamicPeer.List(one[w])) }, func(w int) int { return count(dynamicOurs.List("", one[w])) })
}

func count[T any](items []T, err error) int {
	if err != nil {
		return -1
	}
	return len(items)
}
