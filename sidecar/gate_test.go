package sidecar_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

const (
	readyKey = "evenkeel-k8s.github.io/sidecars-ready"
	nudgeKey = "evenkeel-k8s.github.io/gate-nudged"
)

func withCommand(command ...string) func(*corev1.Container) {
	return func(c *corev1.Container) { c.Command = command }
}

func TestHold(t *testing.T) {
	probe := &corev1.Probe{PeriodSeconds: 7}
	submitted := tp.New("Never", tp.Absent("main1").With(withCommand("work")), tp.Absent("db"),
		tp.Absent("main2").With(withCommand("work")).With(func(c *corev1.Container) { c.StartupProbe = probe }))
	submitted.Annotations[readyKey] = "true"
	pristine, shallow := submitted.DeepCopy(), *submitted
	pod := &shallow
	if err := (sidecar.Gate{}).Hold(pod, sidecar.Prefixed("main")); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(pristine, submitted); diff != "" {
		t.Errorf("what the pod shared with its template changed:\n%s", diff)
	}
	if diff := cmp.Diff(pristine.Spec.Containers[1], pod.Spec.Containers[1]); diff != "" {
		t.Errorf("the sidecar changed:\n%s", diff)
	}
	if got := pod.Spec.Containers[2].StartupProbe; !cmp.Equal(got, probe) {
		t.Errorf("the container's own probe became %v", got)
	}
	if _, open := pod.Annotations[readyKey]; open {
		t.Error("the gate starts open")
	}
	once := pod.DeepCopy()
	if err := (sidecar.Gate{}).Hold(pod, sidecar.Prefixed("main")); err != nil || !cmp.Equal(once, pod) {
		t.Errorf("second Hold: %v\n%s", err, cmp.Diff(once, pod))
	}
}

func TestHeldCommandKeepsItsArguments(t *testing.T) {
	if _, err := os.Stat("/bin/sh"); err != nil {
		t.Skip(err)
	}
	gate := sidecar.Gate{Path: filepath.Join(t.TempDir(), `it's "open"; really`)}
	pod := tp.New("Never", tp.Absent("main").With(withCommand("printf", "%s|", "a b", "`id`", "*", "")))
	if err := errors.Join(gate.Hold(pod, sidecar.Named("main")), os.WriteFile(gate.Path, []byte("true"), 0o600)); err != nil {
		t.Fatal(err)
	}
	c := pod.Spec.Containers[0]
	for want, command := range map[string][]string{"a b|`id`|*||": c.Command, "": c.StartupProbe.Exec.Command} {
		if out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil || string(out) != want {
			t.Errorf("%q printed %q, %v; want %q", command, out, err, want)
		}
	}
}

func TestHoldErrorsLeaveThePod(t *testing.T) {
	good := tp.Absent("main").With(withCommand("work"))
	taken := tp.New("Never", good)
	taken.Spec.Volumes = []corev1.Volume{{Name: "evenkeel-gate"}}
	for _, tt := range []struct {
		gate sidecar.Gate
		pod  *corev1.Pod
		want string
	}{
		{sidecar.Gate{Annotation: "a']b"}, tp.New("Never", good), "gate annotation"},
		{sidecar.Gate{Path: "gate/ready"}, tp.New("Never", good), "gate path"},
		{sidecar.Gate{Path: "/ready"}, tp.New("Never", good), "gate path"},
		{sidecar.Gate{Path: "/gate/ready/"}, tp.New("Never", good), "gate path"},
		{sidecar.Gate{Path: "/gate/..data"}, tp.New("Never", good), "gate path"},
		{sidecar.Gate{}, tp.New("Never", good, tp.Absent("main2")), `"main2": it has no command`},
		{sidecar.Gate{}, tp.New("Never", tp.Absent("other")), "starts with"},
		{sidecar.Gate{}, nil, "nil"},
		{sidecar.Gate{}, tp.New("Never", good.With(func(c *corev1.Container) {
			c.Env = []corev1.EnvVar{{Name: "HOME"}, {Name: "discovery.type"}}
		})), `"discovery.type"`},
		{sidecar.Gate{}, tp.New("Never", good.With(func(c *corev1.Container) {
			c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{}}
		})), "postStart"},
		{sidecar.Gate{}, taken, "not this gate's"},
		{sidecar.Gate{Path: "/data/ready"}, tp.New("Never", good.With(func(c *corev1.Container) {
			c.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data/"}}
		})), "already mounted"},
	} {
		before := tt.pod.DeepCopy()
		err := tt.gate.Hold(tt.pod, sidecar.Prefixed("main"))
		if err == nil || !strings.Contains(err.Error(), tt.want) || !cmp.Equal(before, tt.pod) {
			t.Errorf("error %v, want %s\n%s", err, tt.want, cmp.Diff(before, tt.pod))
		}
	}
}

// patchTimes follows Gate.Patch for up to five minutes, and returns the second of each patch.
func patchTimes(t *testing.T, gate sidecar.Gate, pod *corev1.Pod) (seconds []int) {
	t.Helper()
	for now := epoch; now.Sub(epoch) < 5*time.Minute; {
		patch, again := gate.Patch(sidecar.Classify(pod, sidecar.Prefixed("main")), now)
		if patch != nil {
			seconds = append(seconds, int(now.Sub(epoch).Seconds()))
			if err := json.Unmarshal(patch, pod); err != nil {
				t.Fatal(err)
			}
			early := now.Add(again - time.Millisecond)
			if patch, _ := gate.Patch(sidecar.Classify(pod, sidecar.Prefixed("main")), early); patch != nil {
				t.Fatalf("a patch came before it was due: %s", patch)
			}
		}
		if again == 0 {
			break
		}
		now = now.Add(again)
	}
	return seconds
}

func TestPatchOpensAndNudges(t *testing.T) {
	probed := func(c *corev1.Container) { c.StartupProbe = &corev1.Probe{} }
	open := func(nudged string, pod *corev1.Pod) *corev1.Pod {
		pod.Annotations[readyKey], pod.Annotations[nudgeKey] = "true", nudged
		return pod
	}
	twoMinutes := []int{0, 2, 4, 8, 16, 32, 62, 92}
	for _, tt := range []struct {
		name string
		pod  *corev1.Pod
		want []int
	}{
		{"sidecar not ready", tp.New("Never", tp.Running("main"), tp.Running("s")), nil},
		{"main does not fit", tp.New("Never", tp.Ready("s")), nil},
		{"deleted", deleted(tp.New("Never", tp.Running("main"), tp.Ready("s"))), nil},
		{"main is done", tp.New("Never", tp.Exited("main", 1), tp.Ready("s")), nil},
		{"no probe to tell", tp.New("Never", tp.Ready("main"), tp.Ready("s")), twoMinutes},
		{"probe has not passed", tp.New("Never", tp.Running("main").With(probed)), append(slices.Clone(twoMinutes), 122, 152, 182, 212, 242, 272)},
		{"main is not up yet", tp.New("Never", tp.Waiting("main", "ImagePullBackOff").With(probed)), []int{0}},
		{"probe passed", open("", tp.New("Never", tp.Ready("main").With(probed))), nil},
		{"probe passed, yet the gate is shut", tp.New("Never", tp.Ready("main").With(probed)), []int{0}},
		{"one step is over", open("", tp.New("Never", tp.Exited("main1", 0), tp.Running("main2"))), nil},
		{"crash loop", open("", tp.New("OnFailure", tp.BackingOff("main", 1).With(probed))), nil},
		{"stays open if a sidecar falters", open("junk", tp.New("Never", tp.Running("main"), tp.Running("s"))), twoMinutes},
		{"record from the future", open("2999-01-01T00:00:00Z/2999-01-01T00:00:00Z", tp.New("Never", tp.Running("main"))), twoMinutes},
	} {
		if got := patchTimes(t, sidecar.Gate{}, tt.pod); !slices.Equal(got, tt.want) {
			t.Errorf("%s: patches at %v, want %v", tt.name, got, tt.want)
		}
	}
}

func TestPatchForAnotherControllersGate(t *testing.T) {
	pod := tp.New("Never", tp.Running("main"), tp.Ready("s"))
	patchTimes(t, sidecar.Gate{Annotation: "tekton.dev/ready", Value: `RE"ADY`}, pod)
	if got := pod.Annotations["tekton.dev/ready"]; got != `RE"ADY` || pod.Annotations[readyKey] != "" {
		t.Errorf("annotations are %v", pod.Annotations)
	}
}

func TestWait(t *testing.T) {
	gate := sidecar.Gate{Path: filepath.Join(t.TempDir(), "ready")}
	synctest.Test(t, func(t *testing.T) {
		if err := gate.Wait(t.Context()); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("with no file: %v", err)
		}
		if err := os.WriteFile(gate.Path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := gate.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with an empty file: %v", err)
		}
		time.AfterFunc(time.Second, func() { _ = os.WriteFile(gate.Path, []byte("true"), 0o600) })
		if err := gate.Wait(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
