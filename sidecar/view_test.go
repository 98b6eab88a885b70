package sidecar_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/podcases"
	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

func names(containers iter.Seq[sidecar.Container]) []string {
	var list []string
	for c := range containers {
		list = append(list, c.Name)
	}
	return list
}

func joined(containers iter.Seq[sidecar.Container]) string {
	return strings.Join(names(containers), " ")
}

func inPhase(phase corev1.PodPhase, reason string, pod *corev1.Pod) *corev1.Pod {
	pod.Status.Phase, pod.Status.Reason = phase, reason
	return pod
}

func deleted(pod *corev1.Pod) *corev1.Pod {
	pod.DeletionTimestamp = new(metav1.Unix(1, 0))
	return pod
}

func startingOver(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.AllContainersRestarting, Status: corev1.ConditionTrue}}
	return pod
}

func TestReportedCases(t *testing.T) {
	for _, c := range podcases.Sidecar(t) {
		t.Run(c.ID, func(t *testing.T) {
			view := sidecar.Classify(c.Pod, sidecar.Named(c.MainContainers...))
			if err := view.Err(); err != nil {
				t.Fatal(err)
			}
			got := podcases.SidecarWant{
				Sidecars: names(view.Sidecars()), SidecarsReady: view.SidecarsReady(), MainDone: view.MainDone(), ToStop: names(view.ToStop()),
			}
			slices.Sort(got.ToStop)
			slices.Sort(c.Want.ToStop)
			if diff := cmp.Diff(c.Want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("%s (-want +got):\n%s", c.Why, diff)
			}
		})
	}
}

func TestMainDoneAndToStop(t *testing.T) {
	proxy, finished := tp.Ready("proxy"), tp.Exited("main", 0)
	again42, allOn42 := tp.Rule("Restart", "In", 42), tp.Rule("RestartAllContainers", "In", 42)
	for _, tt := range []struct {
		name   string
		pod    *corev1.Pod
		done   bool
		toStop string
	}{
		{"no status", tp.New("Never", tp.Absent("main"), proxy), false, ""},
		{"one of two mains runs", tp.New("Never", finished, tp.Running("main2"), proxy), false, ""},
		{"Always restarts a success", tp.New("Always", finished, proxy), false, ""},
		{"backing off", tp.New("OnFailure", tp.BackingOff("main", 1), proxy), false, ""},
		{"a lost container is started again even under Never", tp.New("Never", tp.BackingOff("main", 137), proxy), false, ""},
		{"own Never in an Always pod", tp.New("Always", tp.Exited("main", 1).Policy("Never"), proxy), true, "proxy"},
		{"own Always does not make a sidecar", tp.New("Never", finished.Policy("Always"), proxy), false, ""},
		{"rule does not match", tp.New("OnFailure", tp.Exited("main", 1).Policy("Never", again42), proxy), true, "proxy"},
		{"NotIn rule matches 0", tp.New("Never", finished.Policy("Never", tp.Rule("Restart", "NotIn", 1)), proxy), false, ""},
		{"a sidecar starts the pod over", tp.New("Never", finished, proxy, tp.Exited("watch", 42).Policy("Never", allOn42)), false, ""},
		{"a native starts the pod over", tp.New("Never", finished, proxy, tp.Exited("watch", 42).Init().Policy("Always", allOn42)), false, ""},
		{"the kubelet is starting it over", startingOver(tp.New("Never", finished, proxy)), false, ""},
		{"removed to start over", tp.New("Never", tp.ExitedAt("main", 137, "RestartingAllContainers", epoch), proxy), false, ""},
		{"a rule that has not fired", tp.New("Never", finished, proxy.Policy("Never", allOn42)), true, "proxy"},
		{"init failed for good", tp.New("Never", tp.Exited("setup", 1).Init(), tp.Waiting("main", "PodInitializing"), tp.Absent("proxy")), true, ""},
		{"init will be retried", tp.New("OnFailure", tp.Exited("setup", 1).Init(), tp.Absent("main"), tp.Absent("proxy")), false, ""},
		{"a native crashed", tp.New("Never", tp.Exited("mesh", 1).Native(), tp.Absent("main")), false, ""},
		{"rejected", inPhase("Failed", "OutOfcpu", tp.New("Always", tp.Absent("main"), tp.Absent("proxy"))), true, ""},
		{"stale statuses in a failed pod", inPhase("Failed", "", tp.New("Never", tp.Running("main"), proxy)), true, ""},
		{"deletion ends retries", deleted(tp.New("OnFailure", tp.Exited("main", 1), proxy)), true, ""},
		{"deleted before a status came", deleted(tp.New("Never", tp.Absent("main"), proxy)), false, ""},
		{"sidecars in each state", tp.New("OnFailure", finished,
			tp.Absent("a"), tp.Exited("b", 0), tp.Exited("c", 1), tp.BackingOff("d", 1), tp.Exited("e", 1).Policy("Never"),
		), true, "a c d"},
	} {
		view := sidecar.Classify(tt.pod, sidecar.Prefixed("main"))
		if got := joined(view.ToStop()); view.Err() != nil || view.MainDone() != tt.done || got != tt.toStop {
			t.Errorf("%s: done %t, to stop %q, error %v; want %t, %q", tt.name, view.MainDone(), got, view.Err(), tt.done, tt.toStop)
		}
	}
}

func TestReadiness(t *testing.T) {
	main := tp.Running("main")
	readiness := func(c *corev1.Container) { c.ReadinessProbe = &corev1.Probe{} }
	startup := func(c *corev1.Container) { c.StartupProbe = &corev1.Probe{} }
	for _, tt := range []struct {
		name     string
		pod      *corev1.Pod
		waiting  string // Empty means ready.
		hopeless bool
	}{
		{"no sidecars", tp.New("Never", tp.Absent("main")), "", false},
		{"init and debug containers do not count", tp.New("Never", tp.Running("i").Init(), main, tp.Running("e").Ephemeral()), "", false},
		{"exited 0 for good", tp.New("OnFailure", main, tp.Exited("s", 0)), "", false},
		{"exited 0, to be restarted", tp.New("Always", main, tp.Exited("s", 0)), "s (regular sidecar) is restarting: Completed", false},
		{"a native always comes back", tp.New("Never", main, tp.Exited("s", 1).Native()), "s (native sidecar) is restarting: Error, exit code 1", false},
		{"no status", tp.New("Never", main, tp.Absent("s")), "s (regular sidecar) is pending: it has no status yet", false},
		{"pulls are retried", tp.New("Never", main, tp.Waiting("s", "ImagePullBackOff")), "s (regular sidecar) is pending: ImagePullBackOff", false},
		{"readiness", tp.New("Never", main, tp.Running("s").With(readiness)), "s (regular sidecar) is not ready: its readiness probe has not passed", false},
		{"startup", tp.New("Never", main, tp.Running("s").With(startup)), "s (regular sidecar) is not ready: its startup probe has not passed", false},
		{"crash loop", tp.New("OnFailure", main, tp.BackingOff("s", 2)), "s (regular sidecar) is restarting: CrashLoopBackOff, exit code 2", false},
		{"starting over", startingOver(tp.New("Never", main, tp.Ready("s"))), "s (regular sidecar) is restarting: the whole pod is starting over", false},
		{"failed for good", tp.New("Never", main, tp.Exited("s", 2)), "s (regular sidecar) has failed: Error, exit code 2", true},
		{"bad image name", tp.New("Always", main, tp.Waiting("s", "InvalidImageName")), "s (regular sidecar) is pending: InvalidImageName", true},
		{"stopped after main", tp.New("Never", tp.Exited("main", 0), tp.Exited("s", 143)), "s (regular sidecar) has failed: Error, exit code 143", false},
	} {
		view := sidecar.Classify(tt.pod, sidecar.Named("main"))
		var waiting string
		for c := range view.WaitingFor() {
			waiting += c.String()
		}
		c, hopeless := view.Hopeless()
		if view.SidecarsReady() != (tt.waiting == "") || waiting != tt.waiting || hopeless != tt.hopeless || hopeless && c.Name != "s" {
			t.Errorf("%s: ready %t, hopeless %t, waiting for %q; want hopeless %t, waiting for %q",
				tt.name, view.SidecarsReady(), hopeless, waiting, tt.hopeless, tt.waiting)
		}
	}
}

func TestIteratorsStopAndRepeat(t *testing.T) {
	view := sidecar.Classify(tp.New("Never", tp.Exited("main", 0), tp.Running("a"), tp.Running("b")), sidecar.Named("main"))
	for _, seq := range []iter.Seq[sidecar.Container]{view.Containers(), view.Sidecars(), view.WaitingFor(), view.ToStop()} {
		for range seq {
			break // The runtime panics if the iterator goes on.
		}
		if got := joined(seq); !strings.HasSuffix(got, "a b") {
			t.Errorf("second use yields %q", got)
		}
	}
}

func TestLargePodWithShuffledStatuses(t *testing.T) {
	var containers []tp.Container
	var mains, want []string
	for i := range 200 {
		switch name := fmt.Sprint("c", i); i % 4 {
		case 0:
			containers, mains = append(containers, tp.Exited(name, 0)), append(mains, name)
		case 1:
			containers = append(containers, tp.Exited(name, 1))
		case 2:
			containers, want = append(containers, tp.Absent(name)), append(want, name)
		case 3:
			containers, want = append(containers, tp.Ready(name)), append(want, name)
		}
	}
	pod := tp.New("Never", containers...)
	for _, order := range []int{1, -1} {
		slices.SortFunc(pod.Status.ContainerStatuses, func(a, b corev1.ContainerStatus) int { return order * strings.Compare(a.Name, b.Name) })
		if diff := cmp.Diff(want, names(sidecar.Classify(pod, sidecar.Named(mains...)).ToStop())); diff != "" {
			t.Error(diff)
		}
	}
}

func TestNoAllocation(t *testing.T) {
	for _, work := range []tp.Container{tp.Running("step-b"), tp.Exited("step-b", 1)} {
		template := &corev1.PodTemplateSpec{Spec: tp.New("Never", tp.Exited("step-a", 0), work).Spec}
		pod := tp.WithIstio(tp.New("Never", tp.Exited("setup", 0).Init(), tp.Ready("mesh").Native(),
			tp.Ready("istio-proxy"), tp.Exited("step-a", 0), work, tp.Waiting("cloud-sql-proxy", "InvalidImageName")))
		pod.Annotations["evenkeel-k8s.github.io/main-containers"] = "step-a,step-b"
		slices.Reverse(pod.Status.ContainerStatuses)
		for name, main := range map[string]func() sidecar.Main{
			"Named":    func() sidecar.Main { return sidecar.Named("step-a", "step-b") },
			"Prefixed": func() sidecar.Main { return sidecar.Prefixed("step-") },
			"Matching": func() sidecar.Main {
				return sidecar.Matching(func(c *corev1.Container) bool { return len(c.Name) == 6 })
			},
			"FromTemplate": func() sidecar.Main { return sidecar.FromTemplate(template) },
			"Recorded":     sidecar.Recorded,
			"NotInjected":  sidecar.NotInjected,
		} {
			var answers int
			allocs := testing.AllocsPerRun(10, func() { answers = askEverything(sidecar.Classify(pod, main())) })
			if allocs != 0 || answers == 0 {
				t.Errorf("%s: %v allocations for %d answers", name, allocs, answers)
			}
		}
	}
}

func askEverything(view sidecar.View) (answers int) {
	for c := range view.Containers() {
		injector, _ := c.Injector()
		answers += len(injector.Name) + len(c.RoleReason()) + len(c.StateReason()) + len(c.Role.String()) + len(c.State.String())
	}
	for range view.Sidecars() {
		answers++
	}
	for range view.WaitingFor() {
		answers++
	}
	for range view.ToStop() {
		answers++
	}
	_, hopeless := view.Hopeless()
	outcome, _ := view.Outcome()
	if view.Err() == nil && (hopeless || view.SidecarsReady() || view.MainDone()) {
		answers += len(outcome.Reason)
	}
	return answers
}
