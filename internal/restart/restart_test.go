package restart_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/restart"
	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
)

func TestOnExit(t *testing.T) {
	c := tp.Absent("c")
	again42, allBut0 := tp.Rule("Restart", "In", 42), tp.Rule("RestartAllContainers", "NotIn", 0)
	for _, tt := range []struct {
		name   string
		policy corev1.RestartPolicy
		c      tp.Container
		kind   restart.Kind
		want   [3]restart.Action // After exit codes 0, 1 and 42.
	}{
		{"Never", "Never", c, restart.Regular, [3]restart.Action{}},
		{"OnFailure", "OnFailure", c, restart.Regular, [3]restart.Action{restart.None, restart.Container, restart.Container}},
		{"unset is Always", "", c, restart.Regular, [3]restart.Action{restart.Container, restart.Container, restart.Container}},
		{"own policy over the pod's", "Always", c.Policy("Never"), restart.Regular, [3]restart.Action{}},
		{"rule over own policy", "Never", c.Policy("Never", again42), restart.Regular, [3]restart.Action{2: restart.Container}},
		{"first rule wins", "Never", c.Policy("Never", again42, allBut0), restart.Regular, [3]restart.Action{restart.None, restart.All, restart.Container}},
		{"rule with no codes", "Never", c.Policy("Never", corev1.ContainerRestartRule{Action: "Restart"}), restart.Regular, [3]restart.Action{}},
		{"init runs to success once", "Always", c, restart.Init, [3]restart.Action{restart.None, restart.Container, restart.Container}},
		{"native", "Never", c.Native(), restart.Init, [3]restart.Action{restart.Container, restart.Container, restart.Container}},
		{"ephemeral", "Always", c, restart.Ephemeral, [3]restart.Action{}},
	} {
		for i, code := range []int32{0, 1, 42} {
			if got := restart.OnExit(&corev1.PodSpec{RestartPolicy: tt.policy}, &tt.c.Spec, tt.kind, code); got != tt.want[i] {
				t.Errorf("%s: exit code %d gives action %d, want %d", tt.name, code, got, tt.want[i])
			}
		}
	}
}
