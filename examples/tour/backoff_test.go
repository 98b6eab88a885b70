package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBackoffStory(t *testing.T) {
	const want = `What goes wrong
  A workload of 10 replicas asks for a sysctl that the kubelet forbids, so every pod is rejected.
  A simulated ReplicaSet makes 1142 pods in a minute and 11428 in ten, and deletes none.
With Evenkeel
  It makes 12 pods in a minute, 15 in ten and 27 in an hour, and keeps the last 3 for debugging.
  Its status says CreationThrottled=True (BackingOff):
    New pods fail, so the next is held back until 2026-01-01T01:02:41Z.
    Last failure: SysctlForbidden: Pod was rejected: forbidden sysctl: "kernel.msgmax" not allowlisted
  Then the nodes come to allow the sysctl, and nobody tells the controller.
  Its next probe comes after 2m40s, and lasts. 31s later, 10 pods are ready.
`
	var out strings.Builder
	if err := backoffStory(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
