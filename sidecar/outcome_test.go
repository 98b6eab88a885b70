package sidecar_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestOutcome(t *testing.T) {
	later := epoch.Add(time.Minute)
	for _, tt := range []struct {
		name string
		pod  *corev1.Pod
		want string
		at   time.Time
	}{
		{"to be retried", tp.New("OnFailure", tp.Exited("main", 1)), "not done", time.Time{}},
		{"a sidecar failed the pod", inPhase("Failed", "", tp.New("Never", tp.ExitedAt("main", 0, "Completed", epoch), tp.ExitedAt("s", 137, "Error", later))), "succeeded", epoch},
		{"evicted after success", inPhase("Failed", "Evicted", tp.New("Never", tp.Exited("main", 0), tp.Exited("s", 137))), "succeeded", time.Time{}},
		{"statuses are gone", inPhase("Succeeded", "", tp.New("Never", tp.Absent("main"))), "succeeded", time.Time{}},
		{"first in time", tp.New("Never", tp.ExitedAt("main1", 1, "Error", later), tp.ExitedAt("main2", 137, "OOMKilled", epoch)), "main2 failed: OOMKilled, exit code 137", later},
		{"a tie goes by the spec", tp.New("Never", tp.ExitedAt("main1", 1, "", epoch), tp.ExitedAt("main2", 2, "", epoch)), "main1 failed: Error, exit code 1", epoch},
		{"a seen exit before a lost one", inPhase("Failed", "", tp.New("Never", tp.Running("main1"), tp.Exited("main2", 2))), "main2 failed: Error, exit code 2", time.Time{}},
		{"rejected", inPhase("Failed", "OutOfcpu", tp.New("Never", tp.Absent("main"))), "main failed: OutOfcpu", time.Time{}},
		{"evicted under main", inPhase("Failed", "Evicted", tp.New("Never", tp.Exited("main", 137))), "main failed: Evicted, exit code 137", time.Time{}},
		{"deadline long after a failure", inPhase("Failed", "DeadlineExceeded", tp.New("Never", tp.Exited("main", 3))), "main failed: Error, exit code 3", time.Time{}},
		{"ended between retries", inPhase("Failed", "", tp.New("OnFailure", tp.BackingOff("main", 3))), "main failed: Error, exit code 3", time.Time{}},
		{"init failed", inPhase("Failed", "", tp.New("Never", tp.ExitedAt("setup", 4, "Error", epoch).Init(), tp.Waiting("main", "PodInitializing"))), "setup failed: Error, exit code 4", epoch},
	} {
		view := sidecar.Classify(tt.pod, sidecar.Prefixed("main"))
		got, done := view.Outcome()
		if got.String() != tt.want || !got.FinishedAt.Equal(tt.at) || done != (tt.want != "not done") || done && got.Reason == "" {
			t.Errorf("%s: %#v, done %t; want %s at %v", tt.name, got, done, tt.want, tt.at)
		}
		if got := sidecar.Prefixed("main").Succeeded(tt.pod); got != (tt.want == "succeeded") || sidecar.Named("absent").Succeeded(tt.pod) {
			t.Errorf("%s: Succeeded is %t, or true for a Main that does not fit", tt.name, got)
		}
	}
}
