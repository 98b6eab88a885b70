package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// sidecarStory follows a build pod to which a service mesh has added its proxy.
func sidecarStory(_ context.Context, w io.Writer) error {
	pod := func(proxy, build testpod.Container) *corev1.Pod {
		return testpod.WithIstio(testpod.New(corev1.RestartPolicyOnFailure, proxy, build, testpod.Ready("sidecar-cache")))
	}
	starting := pod(testpod.Running("istio-proxy"), testpod.Running("step-build"))
	starting.Spec.Containers[0].ReadinessProbe = &corev1.Probe{}
	moments := []struct {
		what string
		pod  *corev1.Pod
	}{
		{"The proxy is starting", starting},
		{"The proxy is ready", pod(testpod.Ready("istio-proxy"), testpod.Running("step-build"))},
		{"The step fails", pod(testpod.Ready("istio-proxy"), testpod.Exited("step-build", 1))},
		{"Its retry succeeds", pod(testpod.Ready("istio-proxy"), testpod.Exited("step-build", 0))},
	}

	fmt.Fprintln(w, "What goes wrong")
	fmt.Fprintln(w, "  A controller takes containers named sidecar-* for sidecars. A webhook injects istio-proxy.")
	for _, moment := range moments {
		fmt.Fprintf(w, "  %-23s%s\n", moment.what+":", sidecarByName(moment.pod))
	}
	fmt.Fprintln(w, "  The step starts with no network and loses its cache. The proxy keeps the pod running for ever.")

	fmt.Fprintln(w, "With Evenkeel")
	fmt.Fprintln(w, "  The controller names its main containers, step-*. Every other one is a sidecar.")
	for _, moment := range moments {
		view := sidecar.Classify(moment.pod, sidecar.Prefixed("step-"))
		if err := view.Err(); err != nil {
			return err
		}
		fmt.Fprintf(w, "  %-23s%s\n", moment.what+":", sidecarByView(view))
	}
	return nil
}

// sidecarByName decides as a controller does that knows only its own sidecars, and takes any exit for the end.
func sidecarByName(pod *corev1.Pod) string {
	var sidecars []string
	ready, exited := true, false
	for _, status := range pod.Status.ContainerStatuses {
		if strings.HasPrefix(status.Name, "sidecar-") {
			sidecars, ready = append(sidecars, status.Name), ready && status.Ready
		}
		exited = exited || status.State.Terminated != nil
	}
	switch {
	case exited:
		return fmt.Sprintf("stop %v", sidecars)
	case ready:
		return "run the step"
	}
	return "wait"
}

func sidecarByView(view sidecar.View) string {
	if outcome, done := view.Outcome(); done {
		var names []string
		for c := range view.ToStop() {
			names = append(names, c.Name)
		}
		return fmt.Sprintf("main %s, so stop %v", outcome, names)
	}
	for c := range view.WaitingFor() {
		return fmt.Sprintf("hold the step; %s is %s: %s", c.Name, c.State, c.StateReason())
	}
	for c := range view.Containers() {
		if c.Role == sidecar.RoleMain && c.State == sidecar.StateRestarting {
			return "stop nothing; the kubelet will retry " + c.Name
		}
	}
	if patch, _ := (sidecar.Gate{}).Patch(view, time.Now()); patch != nil {
		return "open the gate, and the step runs"
	}
	return "wait"
}
