package sidecar

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
)

// buildPod has n containers: a plain init, a native sidecar, Istio's proxy, and then two finished steps to each running
// sidecar. As from the kubelet, the regular containers' statuses are sorted by name.
func buildPod(n int) (pod *corev1.Pod, steps []string) {
	containers := []tp.Container{tp.Ready("istio-proxy")}
	for i := range n - 3 {
		if i%3 == 2 {
			containers = append(containers, tp.Ready(fmt.Sprint("sidecar-", i)))
		} else {
			steps = append(steps, fmt.Sprint("step-", i))
			containers = append(containers, tp.Exited(steps[len(steps)-1], 0))
		}
	}
	pod = tp.WithIstio(tp.New("Never", append(containers, tp.Exited("prepare", 0).Init(), tp.Ready("logs").Native())...))
	pod.Annotations["evenkeel-k8s.github.io/main-containers"] = strings.Join(steps, ",")
	slices.SortFunc(pod.Status.ContainerStatuses, func(a, b corev1.ContainerStatus) int { return strings.Compare(a.Name, b.Name) })
	return pod, steps
}

// answers are what a controller acts on.
type answers struct {
	ready, done bool
	toStop      int
}

// byLoop answers in Tekton's manner: one loop over the statuses for each question, by prefix, and a search of the spec
// for each container to stop. It knows nothing of native sidecars, restarts or missing statuses.
func byLoop(pod *corev1.Pod) answers {
	a := answers{ready: pod.Status.Phase == corev1.PodRunning, done: true}
	for _, s := range pod.Status.ContainerStatuses {
		if !strings.HasPrefix(s.Name, "step-") && s.State.Terminated == nil && (s.State.Running == nil || !s.Ready) {
			a.ready = false
		}
	}
	for _, s := range pod.Status.ContainerStatuses {
		if strings.HasPrefix(s.Name, "step-") && s.State.Terminated == nil {
			a.done = false
		}
	}
	for _, s := range pod.Status.ContainerStatuses {
		if !a.done || strings.HasPrefix(s.Name, "step-") || s.State.Running == nil {
			continue
		}
		for _, c := range pod.Spec.Containers {
			if c.Name == s.Name && c.Image != "nop" {
				a.toStop++
			}
		}
	}
	return a
}

func byView(view *sidecar.View) answers {
	a := answers{ready: view.SidecarsReady(), done: view.MainDone()}
	for range view.ToStop() {
		a.toStop++
	}
	return a
}

func sameAnswers(pod *corev1.Pod, main sidecar.Main) answers {
	view := sidecar.Classify(pod, main)
	return byView(&view)
}

func allAnswers(pod *corev1.Pod, main sidecar.Main) answers {
	view := sidecar.Classify(pod, main)
	for c := range view.Sidecars() {
		if _, known := c.Injector(); known && c.RoleReason() == "" {
			return answers{}
		}
	}
	for range view.WaitingFor() {
		return answers{}
	}
	outcome, _ := view.Outcome()
	if _, hopeless := view.Hopeless(); hopeless || view.Err() != nil || !outcome.Succeeded {
		return answers{}
	}
	return byView(&view)
}

func BenchmarkClassify(b *testing.B) {
	for _, n := range []int{6, 25, 50, 100, 200} {
		pod, steps := buildPod(n)
		prefixed, named, want := sidecar.Prefixed("step-"), sidecar.Named(steps...), byLoop(pod)
		for _, way := range []struct {
			name string
			ask  func() answers
		}{
			{"loop", func() answers { return byLoop(pod) }},
			{"same", func() answers { return sameAnswers(pod, prefixed) }},
			{"all", func() answers { return allAnswers(pod, prefixed) }},
			{"all-named", func() answers { return allAnswers(pod, named) }},
			{"all-recorded", func() answers { return allAnswers(pod, sidecar.Recorded()) }},
		} {
			b.Run(fmt.Sprintf("containers=%d/%s", n, way.name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if got := way.ask(); got != want {
						b.Fatalf("got %+v, want %+v", got, want)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/container")
			})
		}
	}
}

// A controller that holds pods as unstructured objects converts them first.
func BenchmarkClassifyUnstructured(b *testing.B) {
	pod, _ := buildPod(6)
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		var pod corev1.Pod
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object, &pod); err != nil || !allAnswers(&pod, sidecar.Recorded()).done {
			b.Fatal("main is not done: ", err)
		}
	}
}

// Most reconciles find main still running, and so make no request.
func BenchmarkStopWhileMainRuns(b *testing.B) {
	pod, steps := buildPod(6)
	pod.Status.ContainerStatuses[len(pod.Status.ContainerStatuses)-1] = *tp.Running(steps[len(steps)-1]).Status
	stopper, err := stop.New(&rest.Config{Host: "unused.invalid"}, stop.Options{})
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if result, err := stopper.Stop(b.Context(), pod, sidecar.Recorded()); err != nil || len(result.Sidecars) > 0 {
			b.Fatal(result, err)
		}
	}
}
