// Package imports measures what importing each package costs a program.
package imports

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/test/internal/checkout"
)

const library = "github.com/evenkeel-k8s/evenkeel/"

// A use is a package and its entry points. The linker would drop the code of a package that is only imported.
type use struct{ path, entryPoints string }

var (
	packages = []use{
		{library + "merge", "merge.Merge, merge.New, merge.Plan[*corev1.Pod]"},
		{library + "merge/apply", "apply.ForConfig, apply.New, (*apply.Applier).Apply, (*apply.Applier).Sync"},
		{library + "selector", "selector.Overlap, selector.Covers, selector.Resolve[*corev1.Pod], selector.Claimer[*corev1.Pod].Claim, " +
			"(*selector.Index[string]).Overlapping, (*selector.Router).Set, (*selector.Router).Handler"},
		{library + "selector/audit", "audit.Run[*corev1.Pod], audit.Check[*corev1.Pod], (*audit.Auditor).Handler"},
		{library + "informer", "informer.NewFactory, informer.ForDynamic, informer.ForClusterScoped[*corev1.Node, *corev1.NodeList], " +
			"informer.NewKeeper, (*informer.Factory).Run, (*informer.Keeper).Start, (*informer.Lister[*corev1.Pod]).List"},
		{library + "sidecar", "sidecar.Classify, sidecar.View.Outcome, sidecar.View.ToStop, sidecar.Gate.Hold, sidecar.Gate.Patch"},
		{library + "sidecar/stop", "stop.New, stop.Image, (*stop.Stopper).Stop"},
		{library + "backoff", "backoff.New, backoff.Diagnose, (*backoff.Throttle).Reconcile"},
	}
	// types is in every program, and client is what any controller adds to it.
	types  = use{"k8s.io/api/core/v1", "corev1.AddToScheme"}
	client = []use{
		{"k8s.io/client-go/kubernetes", "kubernetes.NewForConfig"},
		{"k8s.io/client-go/tools/cache", "cache.NewSharedIndexInformer"},
	}
)

// build returns the path of a stripped program that holds these entry points, and calls none.
func build(tb testing.TB, uses ...use) string {
	imports, keep := fmt.Sprintf("corev1 %q\n", types.path), types.entryPoints
	for _, u := range uses {
		imports, keep = imports+strconv.Quote(u.path)+"\n", keep+", "+u.entryPoints
	}
	program := filepath.Join(tb.TempDir(), "program")
	source := fmt.Sprintf("package main\nimport (\n\"runtime\"\n%s)\nvar keep = []any{%s}\nfunc main() { runtime.KeepAlive(keep) }\n", imports, keep)
	if err := os.WriteFile(program+".go", []byte(source), 0o644); err != nil {
		tb.Fatal(err)
	}
	checkout.Run(tb, exec.Command("go", "build", "-C", checkout.Path(tb, "."), "-ldflags", "-s -w", "-o", program, program+".go"))
	return program
}

// An initialisation is the work that one package does before main.
type initialisation struct {
	path          string
	milliseconds  float64
	bytes, allocs int
}

var traceLine = regexp.MustCompile(`(?m)^init (\S+) @\S+ ms, (\S+) ms clock, (\d+) bytes, (\d+) allocs$`)

func trace(tb testing.TB, program string) (inits []initialisation) {
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	output := checkout.Run(tb, cmd)
	for _, match := range traceLine.FindAllStringSubmatch(output, -1) {
		var i initialisation
		if _, err := fmt.Sscan(strings.Join(match[1:], " "), &i.path, &i.milliseconds, &i.bytes, &i.allocs); err != nil {
			tb.Fatal(err)
		}
		inits = append(inits, i)
	}
	if len(inits) == 0 {
		tb.Fatalf("no trace in %q", output)
	}
	return inits
}

func TestNoWorkAtImport(t *testing.T) {
	for _, i := range trace(t, build(t, packages...)) {
		if strings.HasPrefix(i.path, library) {
			t.Errorf("%s runs code at import, which makes %d allocations of %d bytes", i.path, i.allocs, i.bytes)
		}
	}
}

// BenchmarkImport reports what each package, with its dependencies, adds to a program that has only the core API types,
// and to one that has a clientset and an informer. Times are medians of the packages' initialisation, summed.
func BenchmarkImport(b *testing.B) {
	for name, base := range map[string][]use{"types": nil, "client": client} {
		baseline := build(b, base...)
		measure := func(uses ...use) func(*testing.B) {
			return func(b *testing.B) {
				program := build(b, slices.Concat(base, uses)...)
				var with, without []float64
				for b.Loop() { // The two take turns, so that both meet the same load.
					with, without = append(with, total(trace(b, program))), append(without, total(trace(b, baseline)))
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(kibibytes(b, baseline), "base-KiB")
				b.ReportMetric(median(without), "base-init-ms")
				b.ReportMetric(kibibytes(b, program)-kibibytes(b, baseline), "added-KiB")
				b.ReportMetric(median(with)-median(without), "added-init-ms")
			}
		}
		for _, u := range packages {
			b.Run(name+"/"+path.Base(u.path), measure(u))
		}
		b.Run(name+"/all", measure(packages...))
	}
}

func total(inits []initialisation) (milliseconds float64) {
	for _, i := range inits {
		milliseconds += i.milliseconds
	}
	return milliseconds
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func kibibytes(b *testing.B, program string) float64 {
	info, err := os.Stat(program)
	if err != nil {
		b.Fatal(err)
	}
	return float64(info.Size()) / 1024
}
