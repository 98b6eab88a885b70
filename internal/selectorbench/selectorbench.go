// Package selectorbench has the workloads on which selector.Index and its peers are timed. It is shared because
// Calico's index needs a module of its own.
package selectorbench

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

// A Matcher is built from selectors, and returns a function that counts those that match a label set.
type Matcher func([]labels.Selector) func(labels.Set) int

// Scan tries each selector in turn.
func Scan(selectors []labels.Selector) func(labels.Set) int {
	return func(set labels.Set) (n int) {
		for _, s := range selectors {
			if s.Matches(set) {
				n++
			}
		}
		return n
	}
}

// Index uses a [selector.Index].
func Index(selectors []labels.Selector) func(labels.Set) int {
	index := selector.NewIndex[int]()
	for i, s := range selectors {
		index.Set(i, s)
	}
	return func(set labels.Set) (n int) {
		for range index.Matching(set) {
			n++
		}
		return n
	}
}

// A Shape gives the selector of workload i, and the labels of its pods.
type Shape struct {
	Name string
	Make func(i int) (selects, pod string)
}

// Shapes returns the sorts of selector that are timed.
func Shapes() []Shape {
	same := func(format string, args ...any) (string, string) {
		text := fmt.Sprintf(format, args...)
		return text, text
	}
	const helm = "app.kubernetes.io/name=chart-%d,app.kubernetes.io/component=part-%d,app.kubernetes.io/instance=release-%d"
	return []Shape{
		{"unique", func(i int) (string, string) { return same("app=app-%d", i) }},
		{"unique-key", func(i int) (string, string) { return same("example.test/member-%d=true", i) }},
		{"helm", func(i int) (string, string) { return same(helm, i/4%10, i%4, i/4) }},
		{"grid", func(i int) (string, string) { return same("team=t%d,service=s%d,stage=e%d", i%50, i/50%50, i/2500) }},
		{"expressions", func(i int) (string, string) {
			return fmt.Sprintf("app in (a%d,b%[1]d),tier in (front,back),owner,track!=canary", i), fmt.Sprintf("app=b%d,tier=back,owner=x", i)
		}},
		{"negative", func(i int) (string, string) { return fmt.Sprintf("app!=app-%d", i), fmt.Sprintf("app=app-%d", i) }},
		{"negative-key", func(i int) (string, string) { return fmt.Sprintf("!skip-%d", i), fmt.Sprintf("skip-%d=true", i) }},
		{"negative-barred", func(i int) (string, string) { // Nearly all fail on the first term, which is the scan's best case.
			if i == 0 {
				return "!skip", "app=web"
			}
			return fmt.Sprintf("!app,stage!=e%d", i), "app=web"
		}},
		{"negative-long", func(i int) (string, string) { // The pods lack the key, so the scan never reads the list.
			return fmt.Sprintf("app!=app-%d,zone notin (a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,z%[1]d)", i), fmt.Sprintf("app=app-%d", i)
		}},
		{"negative-mixed", func(i int) (string, string) {
			return fmt.Sprintf("app notin (app-%d,app-%d),!skip-%d,stage!=e%d", i, i+1, i%100, i%3), fmt.Sprintf("app=app-%d,stage=e%d", i, i%3)
		}},
	}
}

// Build returns n selectors, and up to 1,024 of their pods in random order, each with the usual further labels.
func (s Shape) Build(tb testing.TB, n int) (selectors []labels.Selector, pods []labels.Set) {
	for i := range n {
		text, _ := s.Make(i)
		parsed, err := labels.Parse(text)
		if err != nil {
			tb.Fatal(err)
		}
		selectors = append(selectors, parsed)
	}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n)[:min(n, 1024)] {
		_, text := s.Make(i)
		pod, err := labels.ConvertSelectorToLabelsMap(text + ",pod-template-hash=5b6c7d,version=v1,managed-by=Helm")
		if err != nil {
			tb.Fatal(err)
		}
		pods = append(pods, pod)
	}
	return selectors, pods
}

// Time returns the nanoseconds that one query takes, after checking a few of the matcher's answers against the scan.
func Time(b *testing.B, matcher Matcher, selectors []labels.Selector, pods []labels.Set) float64 {
	count := matcher(selectors)
	for _, pod := range pods[:8] {
		if got, want := count(pod), Scan(selectors)(pod); got != want || want == 0 {
			b.Fatalf("%d selectors match %v, want %d", got, pod, want)
		}
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i == len(pods) {
			i = 0
		}
		count(pods[i])
	}
	return float64(b.Elapsed()) / float64(b.N)
}
