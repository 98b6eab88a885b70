// Package podcases holds pods with the right answers about them, for the tests of sidecar and backoff.
//
// The pods and answers are model-written, most after the public bug report in [Case.Source].
package podcases

import (
	_ "embed" // For pods.json.
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

//go:embed pods.json
var data []byte

// Case is one pod and the answers W about it.
type Case[W any] struct {
	ID, Source, Why string
	// Package is the package that gives the answers.
	Package string
	Pod     *corev1.Pod
	// MainContainers is set for sidecar only.
	MainContainers []string
	Want           W
}

// SidecarWant is what package sidecar answers.
type SidecarWant struct {
	// Sidecars lists native ones first, then regular ones in spec order.
	Sidecars []string
	// SidecarsReady is false once the pod has finished.
	SidecarsReady bool
	MainDone      bool
	// ToStop is a set.
	ToStop []string
}

// BackoffWant is what package backoff answers.
type BackoffWant struct {
	NeedsReplacement bool
	// WorkloadAtFault is a judgement for messages, and does not decide throttling.
	WorkloadAtFault bool
	Reason          string
}

// Sidecar returns a new copy of the cases for package sidecar.
func Sidecar(tb testing.TB) []Case[SidecarWant] { return load[SidecarWant](tb, "sidecar") }

// Backoff returns a new copy of the cases for package backoff.
func Backoff(tb testing.TB) []Case[BackoffWant] { return load[BackoffWant](tb, "backoff") }

func load[W any](tb testing.TB, pkg string) []Case[W] {
	tb.Helper()
	var all, cases []Case[W]
	if err := json.Unmarshal(data, &all); err != nil {
		tb.Fatalf("reading pods.json: %v", err)
	}
	for _, c := range all {
		if c.Package == pkg {
			cases = append(cases, c)
		}
	}
	if len(cases) == 0 {
		tb.Fatalf("pods.json has no case for %s", pkg)
	}
	return cases
}
