// Package calico times selector.Index beside a scan and Calico's index. Calico's go.mod would weigh on every other
// test, so this is a module of its own.
package calico

import (
	"fmt"
	"strings"
	"testing"

	"github.com/projectcalico/calico/felix/labelindex/labelrestrictionindex"
	"github.com/projectcalico/calico/libcalico-go/lib/selector"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/evenkeel-k8s/evenkeel/internal/selectorbench"
)

func BenchmarkMatching(b *testing.B) {
	for _, shape := range selectorbench.Shapes() {
		for _, n := range []int{100, 10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", shape.Name, n), func(b *testing.B) {
				selectors, pods := shape.Build(b, n)
				var scanTime, calicoTime float64
				b.Run("scan", func(b *testing.B) { scanTime = selectorbench.Time(b, selectorbench.Scan, selectors, pods) })
				if !strings.HasPrefix(shape.Name, "negative-") { // Calico's index scans these, so one such shape is enough.
					b.Run("calico", func(b *testing.B) { calicoTime = selectorbench.Time(b, calico, selectors, pods) })
				}
				b.Run("evenkeel", func(b *testing.B) {
					own := selectorbench.Time(b, selectorbench.Index, selectors, pods)
					for unit, peer := range map[string]float64{"x-scan": scanTime, "x-calico": calicoTime} {
						if peer > 0 {
							b.ReportMetric(peer/own, unit)
						}
					}
				})
			})
		}
	}
}

// calico asks the index for candidates and evaluates each, as Felix does.
func calico(selectors []labels.Selector) func(labels.Set) int {
	index := labelrestrictionindex.New[int]()
	for i, s := range selectors {
		index.AddSelector(i, translate(s))
	}
	return func(set labels.Set) (n int) {
		index.IterPotentialMatches(labelled(set), func(_ int, s selector.Selector) {
			if s.Evaluate(set) {
				n++
			}
		})
		return n
	}
}

type labelled map[string]string

func (l labelled) IterOwnAndParentLabels(f func(key, value string)) {
	for key, value := range l {
		f(key, value)
	}
}

func translate(s labels.Selector) selector.Selector {
	formats := map[selection.Operator]string{
		selection.Equals: "%s == '%s'", selection.NotEquals: "%s != '%s'",
		selection.In: "%s in {'%s'}", selection.NotIn: "%s not in {'%s'}",
		selection.Exists: "has(%s%s)", selection.DoesNotExist: "!has(%s%s)",
	}
	var parts []string
	requirements, _ := s.Requirements()
	for _, r := range requirements {
		parts = append(parts, fmt.Sprintf(formats[r.Operator()], r.Key(), strings.Join(r.ValuesUnsorted(), "', '")))
	}
	translated, err := selector.Parse(strings.Join(parts, " && "))
	if err != nil {
		panic(err)
	}
	return translated
}
