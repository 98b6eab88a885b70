package sidecar_test

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// seed fixes rapid's seed and number of checks, unless the command line gave them.
func seed(t *testing.T) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "5000"} {
		if !given[name] {
			if err := flag.Set(name, value); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func oneOf[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "") }

func drawContainer(t *rapid.T, name string) tp.Container {
	code := oneOf[int32](t, 0, 0, 0, 1, 42, 137)
	c := oneOf(t, tp.Exited(name, code), tp.Exited(name, code), tp.Ready(name), tp.Running(name),
		tp.Absent(name), tp.Waiting(name, "ContainerCreating"), tp.BackingOff(name, code))
	if policy := oneOf[corev1.ContainerRestartPolicy](t, "", "", "Never", "OnFailure", "Always"); policy != "" {
		var rules []corev1.ContainerRestartRule
		for range oneOf(t, 0, 1, 2) {
			rules = append(rules, tp.Rule(oneOf[corev1.ContainerRestartRuleAction](t, "Restart", "RestartAllContainers"),
				oneOf[corev1.ContainerRestartRuleOnExitCodesOperator](t, "In", "NotIn"), oneOf[int32](t, 0, 1, 42)))
		}
		c = c.Policy(policy, rules...)
	}
	return c
}

// fate is a slow, plain model of what the kubelet does next with a container of a live pod.
func fate(policy corev1.RestartPolicy, c tp.Container) string {
	if c.Status == nil || c.Status.State.Terminated == nil {
		return "Run"
	}
	code := c.Status.State.Terminated.ExitCode
	for _, rule := range c.Spec.RestartPolicyRules {
		if slices.Contains(rule.ExitCodes.Values, code) == (rule.ExitCodes.Operator == "In") {
			return string(rule.Action)
		}
	}
	if c.Spec.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*c.Spec.RestartPolicy)
	}
	if policy == "Always" || policy == "OnFailure" && code != 0 {
		return "Restart"
	}
	return "Ended"
}

// ToStop must be exactly the regular sidecars that can still run, once no main container can; so it never names a main
// or native container, nor any while main can still run.
func TestToStopAgainstModel(t *testing.T) {
	seed(t)
	var stopping int
	rapid.Check(t, func(t *rapid.T) {
		policy := oneOf[corev1.RestartPolicy](t, "Never", "OnFailure", "Always")
		var containers []tp.Container
		var mains, want []string
		var mainCanRun bool
		for i := range oneOf(t, 2, 3, 4, 6, 40) {
			name := fmt.Sprint("c", i)
			c, role := drawContainer(t, name), oneOf(t, "sidecar", "sidecar", "sidecar", "main", "native", "init", "ephemeral")
			switch {
			case i == 0 || role == "main":
				mains, mainCanRun = append(mains, name), mainCanRun || fate(policy, c) != "Ended"
			case role == "sidecar" && fate(policy, c) != "Ended":
				want = append(want, name)
			case role == "native":
				c = c.Init().Policy("Always", c.Spec.RestartPolicyRules...)
			case role == "init":
				c = tp.Exited(name, 0).Init()
			case role == "ephemeral":
				c = tp.Running(name).Ephemeral()
			}
			mainCanRun = mainCanRun || fate(policy, c) == "RestartAllContainers"
			containers = append(containers, c)
		}
		pod := tp.New(policy, rapid.Permutation(containers).Draw(t, "order")...)
		pod.Status.Phase = oneOf[corev1.PodPhase](t, "Running", "Running", "Pending", "Unknown", "", "Failed")
		pod.Status.ContainerStatuses = rapid.Permutation(pod.Status.ContainerStatuses).Draw(t, "statuses")
		pod.Status.InitContainerStatuses = rapid.Permutation(pod.Status.InitContainerStatuses).Draw(t, "init statuses")
		if pod.Status.Phase == corev1.PodFailed {
			mainCanRun, want = false, nil
		} else if mainCanRun {
			want = nil
		}

		before := pod.DeepCopy()
		view := sidecar.Classify(pod, sidecar.Named(mains...))
		askEverything(view)
		got := names(view.ToStop())
		slices.Sort(got)
		slices.Sort(want)
		if view.MainDone() == mainCanRun || !slices.Equal(got, want) {
			t.Fatalf("done %t, to stop %q; want %t, %q", view.MainDone(), got, !mainCanRun, want)
		}
		if !reflect.DeepEqual(before, pod) {
			t.Fatal("the pod was changed")
		}
		stopping += min(len(got), 1)
	})
	if stopping == 0 {
		t.Error("no pod had anything to stop")
	}
	t.Logf("%d pods had something to stop", stopping)
}
