package merge_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// edited is the value that an edit sets.
const edited = "edited"

// A subject is an object to time, and an edit of one of its fields.
type subject struct {
	object *unstructured.Unstructured
	edit   func(*unstructured.Unstructured)
}

func subjects() []subject {
	set := func(path, field string) func(*unstructured.Unstructured) {
		return func(u *unstructured.Unstructured) { at(u, path)[field] = edited }
	}
	return []subject{
		{fixture("Deployment"), set("spec.template.spec.containers", "image")},
		{fixture("StatefulSet"), set("spec.template.spec.containers", "image")},
		{fixture("Role"), func(u *unstructured.Unstructured) { at(u, "rules")["resourceNames"] = []any{edited} }},
		{largeObject("ConfigMap", 300, 20, 1000), set("data", "first")},
		{largeFleet(), set("spec.pools.template.spec.containers", "image")},
	}
}

// largeFleet has 20 pod templates and 200 routes. Merge is given no schema for it.
func largeFleet() *unstructured.Unstructured {
	fleet, template := fixture("Fleet"), at(fixture("Deployment"), "spec.template")
	var pools, routes []any
	for i := range 20 {
		pools = append(pools, content{"name": fmt.Sprint("pool-", i), "replicas": int64(i), "template": runtime.DeepCopyJSON(template)})
	}
	for i := range 200 {
		routes = append(routes, content{
			"match": content{"prefix": fmt.Sprint("/api/", i)},
			"to":    []any{content{"pool": fmt.Sprint("pool-", i%20), "weight": int64(9)}, content{"pool": "pool-0", "weight": int64(1)}},
		})
	}
	fleet.Object["spec"] = content{"pools": pools, "routes": routes}
	return fleet
}

// tasks creates the subject on the server, and returns the tasks of finding nothing changed and of making its edit.
func (s site) tasks(of subject, f form) (same, changed task) {
	last := s.place(of.object)
	s.apply(newMerger(merge.Options{}), writer{form: f}, last)
	desired := last.DeepCopy()
	of.edit(desired)
	same = task{observed: f.of(s.stored(last)), last: f.of(last), sample: last}
	changed = same
	same.desired, changed.desired = same.last, f.of(desired)
	s.delete(last)
	return same, changed
}

// race gives each contender turns of 20 ms, so that a busy machine slows all alike. It reports the first one's median
// time as ns/op, the others' under their names, and how many times as fast the first is as the best three-way peer.
func race(b *testing.B, t task, ours contender, peers ...contender) {
	contenders := append([]contender{ours}, peers...)
	work, times := make([]func() any, len(contenders)), make([][]float64, len(contenders))
	for i, c := range contenders {
		work[i] = c.prepare(t)
		if result := work[i](); t.last != t.desired && !bytes.Contains(must(json.Marshal(result)), []byte(edited)) {
			b.Fatalf("%s does not make the edit", c.name)
		}
	}
	for b.Loop() {
		for i := range work {
			goruntime.GC() // each pays for its own garbage
			work[i]()
			runs, start := 0, time.Now()
			for ; time.Since(start) < 20*time.Millisecond; runs++ {
				work[i]()
			}
			times[i] = append(times[i], float64(time.Since(start))/float64(runs))
		}
	}
	best := math.Inf(1)
	for i, peer := range peers {
		b.ReportMetric(median(times[i+1])/1e3, peer.name+"-µs")
		if peer.name != withDeepDerivative.name {
			best = min(best, median(times[i+1]))
		}
	}
	if peers != nil {
		b.ReportMetric(best/median(times[0]), "x")
	}
	b.ReportMetric(median(times[0]), "ns/op")
	allocations, size := memoryOf(work[0])
	b.ReportMetric(allocations, "allocs/op")
	b.ReportMetric(size, "B/op")
}

// memoryOf returns how many allocations a call makes, and of how many bytes.
func memoryOf(work func() any) (allocations, size float64) {
	const runs = 10
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	var before, after goruntime.MemStats
	work()
	work()
	goruntime.ReadMemStats(&before)
	for range runs {
		work()
	}
	goruntime.ReadMemStats(&after)
	return float64((after.Mallocs - before.Mallocs) / runs), float64((after.TotalAlloc - before.TotalAlloc) / runs)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func BenchmarkPlan(b *testing.B) {
	s := newSite(b)
	s.define("Fleet")
	for _, of := range subjects() {
		for _, f := range forms {
			same, changed := s.tasks(of, f)
			name := fmt.Sprintf("%s/%s/", of.object.GetKind(), f)
			b.Run(name+"same", func(b *testing.B) { race(b, same, withPlan, append(threeWayPeers, withDeepDerivative)...) })
			b.Run(name+"edit", func(b *testing.B) { race(b, changed, withPlan, threeWayPeers...) })
		}
	}
}

func BenchmarkMerge(b *testing.B) {
	s := newSite(b)
	s.define("Fleet")
	for _, of := range subjects() {
		_, changed := s.tasks(of, asUnstructured)
		b.Run(of.object.GetKind()+"/edit", func(b *testing.B) { race(b, changed, withMerge, threeWayPeers...) })
	}
}

// BenchmarkLists times a container's env. The edit changes one value and reverses the list.
func BenchmarkLists(b *testing.B) {
	const path = "spec.template.spec.containers"
	s := newSite(b)
	for _, keys := range []string{"distinct", "one-key"} {
		for _, size := range []int{100, 1000, 10_000} {
			deployment, env := fixture("Deployment"), make([]any, size)
			for i := range env {
				name := "NAME"
				if keys == "distinct" {
					name += fmt.Sprint(i)
				}
				env[i] = content{"name": name, "value": fmt.Sprint(i)}
			}
			at(deployment, path)["env"] = env
			same, changed := s.tasks(subject{deployment, func(u *unstructured.Unstructured) {
				at(u, path+".env")["value"] = edited
				slices.Reverse(at(u, path)["env"].([]any))
			}}, asUnstructured)
			b.Run(fmt.Sprintf("%s/%d/same", keys, size), func(b *testing.B) { race(b, same, withPlan) })
			b.Run(fmt.Sprintf("%s/%d/edit", keys, size), func(b *testing.B) { race(b, changed, withPlan) })
		}
	}
}

// firstUseVariable makes the test program time one contender's first decision, and exit.
const firstUseVariable = "EVENKEEL_FIRST_USE"

// printFirstUse prints the nanoseconds that it takes to decide about the Deployment on standard input.
func printFirstUse(name string) {
	t := task{observed: &unstructured.Unstructured{}, sample: fixture("Deployment")}
	check(json.NewDecoder(os.Stdin).Decode(t.observed))
	t.last, t.desired = t.sample, t.sample
	start := time.Now()
	switch name {
	case withPlan.name:
		withPlan.prepare(t)()
	case "smd6": // with client-go's schema, and not the benchmarks' copy of it
		must(builtinValue(t.observed.(*unstructured.Unstructured)).Merge(builtinValue(t.sample)))
	default:
		strategicPatch(t)()
	}
	spent := time.Since(start)
	fmt.Println(spent.Nanoseconds())
}

// BenchmarkFirstUse times the first decision of a new process, which loads the schema.
func BenchmarkFirstUse(b *testing.B) {
	same, _ := newSite(b).tasks(subjects()[0], asUnstructured)
	for _, name := range []string{withPlan.name, "strategicpatch", "smd6"} {
		b.Run(name, func(b *testing.B) {
			var times []float64
			for b.Loop() {
				cmd := exec.Command(must(os.Executable()))
				cmd.Env, cmd.Stdin = append(cmd.Environ(), firstUseVariable+"="+name), bytes.NewReader(must(json.Marshal(same.observed)))
				times = append(times, must(strconv.ParseFloat(strings.TrimSpace(string(must(cmd.Output()))), 64)))
			}
			b.ReportMetric(median(times), "ns/op")
		})
	}
}
