package selector_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

func TestIndexAgreesWithBruteForce(t *testing.T) {
	keys := []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	for _, width := range []int{1, 2, 3, 8} {
		random := rand.New(rand.NewPCG(1, uint64(width)))
		var pool []labels.Selector
		seeded(400, selectors(keys[:width]...), func(s labels.Selector) { pool = append(pool, s) })
		for range 8 { // More combinations than the tree will copy an entry for.
			pool = append(pool, parse("a in (x,web,0,1,2),b in (x,web,0,1,2),c in (x,web,0,1,2,3)"))
		}
		values := []string{"", "x", "web", "other", "0", "1", "2", "02", "3", "-1", "+2"}
		sets := universe(keys[:min(width, 2)]...)

		index, model := selector.NewIndex[int](), map[int]labels.Selector{}
		scan := func(ok func(labels.Selector) bool) (keys []int) {
			for key, s := range model {
				if ok(s) {
					keys = append(keys, key)
				}
			}
			slices.Sort(keys)
			return keys
		}
		for step := range 6000 {
			// The index grows and drains in turn, so that nodes split, empty and fill again.
			if key := random.IntN(200); step/1000%2 == 0 && random.IntN(5) > 0 || random.IntN(30) == 0 {
				model[key] = pool[random.IntN(len(pool))]
				index.Set(key, model[key])
			} else {
				delete(model, key)
				index.Delete(key)
			}

			set := labels.Set{}
			for range random.IntN(2 * width) {
				set[keys[random.IntN(width)]] = values[random.IntN(len(values))]
			}
			want := scan(func(s labels.Selector) bool { return s.Matches(set) })
			if got := slices.Sorted(index.Matching(set)); !slices.Equal(got, want) || index.Len() != len(model) {
				t.Fatalf("width %d, step %d: Matching(%v) = %v, want %v", width, step, set, got, want)
			}
			if step%20 > 0 {
				continue
			}
			query := pool[random.IntN(400)]
			want = scan(func(s labels.Selector) bool {
				if requirements, _ := s.Requirements(); width <= 2 && (len(requirements) != 3 || requirements[2].Key() != "c") {
					return slices.ContainsFunc(sets, func(set labels.Set) bool { return s.Matches(set) && query.Matches(set) })
				}
				_, ok := selector.Overlap(s, query) // Too many keys to enumerate.
				return ok
			})
			if got := slices.Sorted(index.Overlapping(query)); !slices.Equal(got, want) {
				t.Fatalf("width %d, step %d: Overlapping(%q) = %v, want %v", width, step, query, got, want)
			}
		}
	}
}

// Bans are numbered as they come and go, and the numbers share the bits of a filter.
func TestIndexOfNegativesAgreesWithBruteForce(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	index, model := selector.NewIndex[int](), map[int]labels.Selector{}
	for step := range 4000 {
		var terms []string
		for range random.IntN(4) {
			format := []string{"!k%[1]d", "k%[1]d!=v%[2]d", "k%d notin (v%d,v%d,a,b,c,d,e,f,g,)"}[random.IntN(3)]
			terms = append(terms, fmt.Sprintf(format, random.IntN(100), random.IntN(4), random.IntN(4)))
		}
		if key := random.IntN(150); random.IntN(3) > 0 {
			model[key] = parse(strings.Join(terms, ","))
			index.Set(key, model[key])
		} else {
			delete(model, key)
			index.Delete(key)
		}
		set := labels.Set{}
		for range random.IntN(1 << (step % 8)) {
			set[fmt.Sprint("k", random.IntN(100))] = []string{"", "v0", "v1", "other"}[random.IntN(4)]
		}
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key int) bool { return !model[key].Matches(set) })
		if got := slices.Sorted(index.Matching(set)); !slices.Equal(got, want) {
			t.Fatalf("step %d: Matching(%v) = %v, want %v", step, set, got, want)
		}
	}
}

func TestIndexIterationIsASnapshot(t *testing.T) {
	var index selector.Index[int]
	web := parse("app=web")
	for name, keys := range map[string]func(func(int) bool){
		"Matching":    index.Matching(labels.Set{"app": "web"}),
		"Overlapping": index.Overlapping(web),
	} {
		for key := range 50 {
			index.Set(key, web)
		}
		for _, stop := range []int{1, 8, 20} {
			n := 0
			for range keys {
				if n++; n == stop {
					break // The runtime panics if the iterator goes on.
				}
			}
		}
		seen := 0
		for key := range keys {
			index.Delete(key)
			index.Set(key+100, web)
			if seen++; len(slices.Collect(keys)) != 50 {
				t.Fatalf("%s: a nested pass does not see the changes", name)
			}
		}
		if seen != 50 {
			t.Errorf("%s: yielded %d keys, want 50", name, seen)
		}
		for key := range keys {
			index.Delete(key)
		}
	}
}

func TestIndexReplacesAtomically(t *testing.T) {
	index := selector.NewIndex[int]()
	forms := []labels.Selector{parse("app=web"), parse("tier in (a,b)"), parse("!other"), parse("app,tier=a")}
	for key := range 30 {
		index.Set(key, forms[0])
	}
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 500 {
				index.Set(i%30, forms[(i+worker)%len(forms)])
				matching := slices.Collect(index.Matching(labels.Set{"app": "web", "tier": "a"}))
				if overlapping := slices.Collect(index.Overlapping(forms[1])); len(matching) != 30 || len(overlapping) != 30 {
					t.Errorf("%d match and %d overlap, want 30", len(matching), len(overlapping))
					return
				}
			}
		})
	}
	group.Wait()
}

func TestIndexKeepsNoReference(t *testing.T) {
	set := labels.Set{"app": "web"}
	index := selector.NewIndex[int]()
	index.Set(1, labels.ValidatedSetSelector(set))
	set["app"] = "db"
	if got := slices.Collect(index.Matching(labels.Set{"app": "web"})); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	if testing.CoverMode() == "atomic" {
		t.Skip("atomic counters keep Matching from being inlined")
	}
	index := selector.NewIndex[string]()
	for i := range 1000 {
		index.Set(fmt.Sprint(i), parse(fmt.Sprintf("app=web,instance=i%d,track!=canary", i)))
	}
	set, n := labels.Set{"app": "web", "instance": "i7"}, 0
	allocations := testing.AllocsPerRun(100, func() {
		for range index.Matching(set) {
			n++
		}
	})
	if allocations != 0 || n != 101 {
		t.Errorf("%v allocations, %d matches", allocations, n)
	}
}

func heap() int64 {
	runtime.GC()
	runtime.GC() // The second empties sync.Pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestIndexGivesMemoryBack(t *testing.T) {
	const n = 24000
	forms := []string{"app=a%d", "key%d=x", "app=web,id in (a%d,b)", "app!=a%d", "key%d", "!key%d"}
	index := selector.NewIndex[int]()
	parse(fmt.Sprintf(forms[0], 0))
	before := heap()
	for i := range n {
		index.Set(i, parse(fmt.Sprintf(forms[i%len(forms)], i)))
	}
	matches := len(slices.Collect(index.Matching(labels.Set{"app": "web", "id": "b"})))
	full := heap() - before
	for i := len(forms); i < n; i++ { // One of each form stays, and with it each map.
		index.Delete(i)
	}
	if left := heap() - before; left > full/100 || matches != 3*n/len(forms) {
		t.Errorf("%d of %d bytes are left; %d matched", left, full, matches)
	}
	runtime.KeepAlive(index)
}
