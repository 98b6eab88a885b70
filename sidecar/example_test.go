package sidecar_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// finishedBuild has a native sidecar and an injected one, which both outlive a failed step.
func finishedBuild() *corev1.Pod {
	return tp.WithIstio(tp.New(corev1.RestartPolicyNever, tp.Ready("logs").Native(),
		tp.Ready("istio-proxy"), tp.Exited("step-fetch", 0), tp.Exited("step-build", 2)))
}

func ExampleClassify() {
	pod := finishedBuild()

	view := sidecar.Classify(pod, sidecar.Prefixed("step-"))
	if err := view.Err(); err != nil {
		log.Fatal(err)
	}
	if outcome, done := view.Outcome(); done {
		fmt.Println(outcome)
	}
	for c := range view.ToStop() {
		fmt.Println("to stop:", c)
	}
	// Output:
	// step-build failed: Error, exit code 2
	// to stop: istio-proxy (regular sidecar, Istio) is ready
}

func ExampleNamed() {
	view := sidecar.Classify(finishedBuild(), sidecar.Named("step-fetch", "step-build"))
	for c := range view.Containers() {
		fmt.Printf("%s: %s, as %s\n", c.Name, c.Role, c.RoleReason())
	}
	// Output:
	// logs: native sidecar, as it is an init container with restartPolicy Always
	// istio-proxy: regular sidecar, as it is not one of the main containers
	// step-fetch: main, as it is named as main
	// step-build: main, as it is named as main
}

func ExampleRecord() {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "work"}}}}
	sidecar.Record(pod)

	// The pod is created, and a webhook adds to it.
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "agent"})

	for c := range sidecar.Classify(pod, sidecar.Recorded()).Sidecars() {
		fmt.Printf("%s: %s\n", c.Name, c.RoleReason())
	}
	// Output: agent: it was added after the pod was submitted
}

func ExampleMain_WithInjectors() {
	pod := tp.New(corev1.RestartPolicyNever, tp.Exited("work", 0), tp.Ready("acme-agent"))
	pod.Annotations["acme.example/injected"] = "true"

	main := sidecar.NotInjected().WithInjectors(sidecar.Injector{
		Name:      "Acme",
		Container: "acme-agent",
		Mark:      sidecar.Mark{Annotation: "acme.example/injected"},
		Shutdown:  sidecar.Endpoint{Port: 7000, Path: "/quit"},
	})
	for c := range sidecar.Classify(pod, main).ToStop() {
		fmt.Println(c)
	}
	// Output: acme-agent (regular sidecar, Acme) is ready
}

func ExampleNotInjected() {
	for c := range sidecar.Classify(finishedBuild(), sidecar.NotInjected()).Sidecars() {
		fmt.Println(c.Name)
	}
	// Output:
	// logs
	// istio-proxy
}

func ExampleMain_Succeeded() {
	pod := tp.New(corev1.RestartPolicyNever, tp.Exited("work", 0), tp.Exited("proxy", 143))
	pod.Status.Phase = corev1.PodFailed
	fmt.Println(sidecar.Named("work").Succeeded(pod))
	// Output: true
}

func ExampleView_Err() {
	view := sidecar.Classify(finishedBuild(), sidecar.Named("step-fetch", "step-test"))
	fmt.Println(view.Err())
	// Output: sidecar: pod demo/work: spec.containers lacks the main containers ["step-test"]
}

func ExampleView_Sidecars() {
	for c := range sidecar.Classify(finishedBuild(), sidecar.Prefixed("step-")).Sidecars() {
		fmt.Println(c)
	}
	// Output:
	// logs (native sidecar) is ready
	// istio-proxy (regular sidecar, Istio) is ready
}

func ExampleView_SidecarsReady() {
	pod := tp.New(corev1.RestartPolicyNever, tp.Running("work"), tp.Exited("seed", 0), tp.Waiting("proxy", "ImagePullBackOff"))
	view := sidecar.Classify(pod, sidecar.Named("work"))
	fmt.Println(view.SidecarsReady())
	for c := range view.WaitingFor() {
		fmt.Println(c)
	}
	// Output:
	// false
	// proxy (regular sidecar) is pending: ImagePullBackOff
}

func ExampleView_MainDone() {
	for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure} {
		pod := tp.New(policy, tp.Exited("work", 1), tp.Ready("proxy"))
		fmt.Println(policy, sidecar.Classify(pod, sidecar.Named("work")).MainDone())
	}
	// Output:
	// Never true
	// OnFailure false
}

func ExampleView_ToStop() {
	// The kubelet stops the native sidecar. The one that has yet to start would keep the pod alive.
	pod := tp.New(corev1.RestartPolicyNever, tp.Ready("logs").Native(), tp.Exited("work", 0), tp.Waiting("proxy", "ContainerCreating"))
	for c := range sidecar.Classify(pod, sidecar.Named("work")).ToStop() {
		fmt.Println(c.Name)
	}
	// Output: proxy
}

func ExampleGate() {
	pod := tp.New(corev1.RestartPolicyNever, tp.Running("work"), tp.Running("proxy"))
	pod.Spec.Containers[0].Command = []string{"make", "all"}

	// Before creating the pod:
	var gate sidecar.Gate
	if err := gate.Hold(pod, sidecar.Named("work")); err != nil {
		log.Fatal(err)
	}

	// On each reconcile:
	for _, ready := range []bool{false, true} {
		pod.Status.ContainerStatuses[1].Ready = ready
		patch, again := gate.Patch(sidecar.Classify(pod, sidecar.Named("work")), time.Now())
		fmt.Printf("proxy ready: %t, patch: %t, look again: %v\n", ready, patch != nil, again)
	}
	// Output:
	// proxy ready: false, patch: false, look again: 0s
	// proxy ready: true, patch: true, look again: 2s
}

func ExampleGate_Wait() {
	// A stand-in for the volume of an open gate.
	dir, err := os.MkdirTemp("", "gate")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, gate := context.Background(), sidecar.Gate{Path: filepath.Join(dir, "ready")}
	if err := os.WriteFile(gate.Path, []byte("true"), 0o600); err != nil {
		log.Fatal(err)
	}

	// First thing in the main container's program:
	if err := gate.Wait(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("the sidecars are ready")
	// Output: the sidecars are ready
}
