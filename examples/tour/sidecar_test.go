package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSidecarStory(t *testing.T) {
	const want = `What goes wrong
  A controller takes containers named sidecar-* for sidecars. A webhook injects istio-proxy.
  The proxy is starting: run the step
  The proxy is ready:    run the step
  The step fails:        stop [sidecar-cache]
  Its retry succeeds:    stop [sidecar-cache]
  The step starts with no network and loses its cache. The proxy keeps the pod running for ever.
With Evenkeel
  The controller names its main containers, step-*. Every other one is a sidecar.
  The proxy is starting: hold the step; istio-proxy is not ready: its readiness probe has not passed
  The proxy is ready:    open the gate, and the step runs
  The step fails:        stop nothing; the kubelet will retry step-build
  Its retry succeeds:    main succeeded, so stop [istio-proxy sidecar-cache]
`
	var out strings.Builder
	if err := sidecarStory(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
