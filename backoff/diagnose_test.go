package backoff_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/internal/podcases"
)

func TestDiagnoseCases(t *testing.T) {
	for _, c := range podcases.Backoff(t) {
		t.Run(c.ID, func(t *testing.T) {
			before := c.Pod.DeepCopy()
			d := backoff.Diagnose(c.Pod)
			got := podcases.BackoffWant{NeedsReplacement: d.Replace, WorkloadAtFault: d.WorkloadAtFault, Reason: d.Reason}
			if got != c.Want || d.Message == "" {
				t.Errorf("got %+v, want %+v and a message. %s", d, c.Want, c.Why)
			}
			if diff := cmp.Diff(before, c.Pod); diff != "" {
				t.Errorf("the pod was changed:\n%s", diff)
			}
		})
	}
}

// podOf gives a pod with no spec the containers a and b, and the init container i if that has a status.
func podOf(t testing.TB, text string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	if pod.Spec.Containers == nil {
		pod.Spec.Containers = []corev1.Container{{Name: "a"}, {Name: "b"}}
	}
	if pod.Spec.InitContainers == nil && pod.Status.InitContainerStatuses != nil {
		pod.Spec.InitContainers = []corev1.Container{{Name: "i"}}
	}
	return pod
}

func TestDiagnose(t *testing.T) {
	const (
		deleted   = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}\n"
		never     = "spec: {restartPolicy: Never}\n"
		onFailure = "spec: {restartPolicy: OnFailure}\n"
		ran       = "containerStatuses: [{name: a, state: {terminated: {exitCode: 137}}}]"
		pressure  = "conditions: [{type: DisruptionTarget, status: 'True', reason: TerminationByKubelet}]"
	)
	waiting := func(reason, message string) string {
		return "status: {phase: Pending, containerStatuses: [{name: a, state: {waiting: {reason: " + reason + ", message: '" + message + "'}}}]}"
	}
	exited := func(phase, exit string) string {
		return "status: {phase: " + phase + ", containerStatuses: [{name: b, state: {running: {}}}, {name: a, state: {terminated: {" + exit + "}}}]}"
	}
	for _, c := range []struct{ name, pod, want string }{
		{"ready", "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", ""},
		{"ready after a crash", "status: {phase: Running, containerStatuses: [{name: a, ready: true, restartCount: 3, state: {running: {}}, lastState: {terminated: {exitCode: 1}}}]}", ""},
		{"just made", "{}", "Pending"},
		{"starting", waiting("ContainerCreating", ""), "ContainerCreating"},
		{"not ready", "status: {phase: Running, conditions: [{type: Ready, status: 'False', reason: ReadinessGatesNotReady}]}", "ReadinessGatesNotReady"},
		{"gated", "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: SchedulingGated}]}", "SchedulingGated"},
		{"node lost but not yet evicted", "status: {phase: Unknown, reason: NodeLost}", "NodeLost"},

		{"rejected for its profile", "status: {phase: Failed, reason: AppArmor}", "replace fault AppArmor"},
		{"rejected by a full node", "status: {phase: Failed, reason: OutOfnvidia.com/gpu}", "replace OutOfnvidia.com/gpu"},
		{"rejected by a device plugin", "status: {phase: Failed, reason: UnexpectedAdmissionError}", "replace UnexpectedAdmissionError"},
		{"rejected by node affinity", "status: {phase: Failed, reason: NodeAffinity}", "replace NodeAffinity"},
		{"rejected under pressure", "status: {phase: Failed, reason: Evicted}", "replace Evicted"},
		{"evicted under pressure", "status: {phase: Failed, reason: Evicted, " + ran + ", " + pressure + "}", "replace Evicted"},
		{"past its deadline", "status: {phase: Failed, reason: DeadlineExceeded, " + ran + "}", "replace fault DeadlineExceeded"},
		{"stopped cleanly by a shutdown", "status: {phase: Succeeded, reason: Terminated, " + pressure + "}", "replace Terminated"},
		{"killed by a shutdown", "status: {phase: Failed, " + ran + ", " + pressure + "}", "replace TerminationByKubelet"},
		{"a disruption that was called off", "status: {phase: Running, conditions: [{type: Ready, status: 'True'}, {type: DisruptionTarget, status: 'False'}]}", ""},
		{"a disruption that has not begun", "status: {phase: Running, " + pressure + "}", "TerminationByKubelet"},
		{"killed by its deletion", deleted + "status: {phase: Failed, " + ran + "}", "replace Terminating"},
		{"completed", never + "status: {phase: Succeeded}", "replace Completed"},
		{"failed in silence", "status: {phase: Failed}", "replace Failed"},
		{"out of memory", never + exited("Failed", "exitCode: 137, reason: OOMKilled"), "replace fault OOMKilled"},
		{"lost by the runtime", never + exited("Failed", "exitCode: 137, reason: ContainerStatusUnknown"), "replace ContainerStatusUnknown"},

		{"between restarts", exited("Running", "exitCode: 1, reason: Error"), "fault CrashLoopBackOff"},
		{"a server that exits 0", exited("Running", "exitCode: 0"), "fault CrashLoopBackOff"},
		{"retried on failure", onFailure + exited("Running", "exitCode: 1"), "fault CrashLoopBackOff"},
		{"done while another runs", onFailure + exited("Running", "exitCode: 0"), "ContainersNotReady"},
		{"failed while another runs", never + exited("Running", "exitCode: 1, reason: Error"), "fault Error"},
		{"restarted by a rule", "spec: {restartPolicy: Never, containers: [{name: a, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]}]}\n" +
			exited("Running", "exitCode: 42"), "fault CrashLoopBackOff"},

		{"no such image", waiting("ErrImagePull", "manifest unknown"), "fault ErrImagePull"},
		{"no such name", waiting("InvalidImageName", ""), "fault InvalidImageName"},
		{"a busy registry", waiting("ImagePullBackOff", "ErrImagePull: toomanyrequests"), "ImagePullBackOff"},
		{"no such secret", waiting("CreateContainerConfigError", `secret "cache" not found`), "fault CreateContainerConfigError"},
		{"a slow kubelet cache", waiting("CreateContainerConfigError", "failed to sync configmap cache: timed out"), "CreateContainerConfigError"},
		{"a slow runtime", waiting("CreateContainerError", "context deadline exceeded"), "CreateContainerError"},
		{"a reason yet to be invented", waiting("Novel", ""), "Novel"},

		{"init outranks those that wait", `status: {phase: Pending,
  initContainerStatuses: [{name: i, state: {waiting: {reason: ImagePullBackOff}}}],
  containerStatuses: [{name: a, state: {waiting: {reason: PodInitializing}}}]}`, "fault ImagePullBackOff"},
		{"init that failed for good", never + `status: {phase: Failed,
  initContainerStatuses: [{name: i, state: {terminated: {exitCode: 137, reason: OOMKilled}}}],
  containerStatuses: [{name: a, state: {waiting: {reason: PodInitializing}}}]}`, "replace fault OOMKilled"},
		{"init that is done", `status: {phase: Pending,
  initContainerStatuses: [{name: i, state: {terminated: {exitCode: 0}}}],
  containerStatuses: [{name: a, state: {waiting: {reason: ErrImageNeverPull}}}]}`, "fault ErrImageNeverPull"},
		{"a native sidecar killed at the end", `spec: {restartPolicy: Never, initContainers: [{name: i, restartPolicy: Always}]}
status: {phase: Failed,
  initContainerStatuses: [{name: i, state: {terminated: {exitCode: 137, reason: Error}}}],
  containerStatuses: [{name: a, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`, "replace fault OOMKilled"},
		{"a native sidecar that was looping at the end", `spec: {restartPolicy: Never, initContainers: [{name: i, restartPolicy: Always}]}
status: {phase: Failed,
  initContainerStatuses: [{name: i, state: {waiting: {reason: CrashLoopBackOff}}}],
  containerStatuses: [{name: a, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`, "replace fault OOMKilled"},
		{"lasting trouble outranks passing trouble", `status: {phase: Pending, containerStatuses: [
  {name: a, state: {waiting: {reason: ErrImagePull, message: pull QPS exceeded}}},
  {name: b, state: {waiting: {reason: InvalidImageName}}}]}`, "fault InvalidImageName"},
		{"a debugger is no part of it", `status: {phase: Running, conditions: [{type: Ready, status: 'True'}],
  ephemeralContainerStatuses: [{name: debug, state: {terminated: {exitCode: 1}}}]}`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := backoff.Diagnose(podOf(t, c.pod))
			got := d.Reason
			if d.WorkloadAtFault {
				got = "fault " + got
			}
			if d.Replace {
				got = "replace " + got
			}
			if got != c.want || (d.Message == "") != (c.want == "") {
				t.Errorf("got %+v, want %q", d, c.want)
			}
		})
	}
	if d := backoff.Diagnose(nil); d != (backoff.Diagnosis{}) {
		t.Errorf("a nil pod: %+v", d)
	}
}

func TestAStoppedSidecarIsNotBlamed(t *testing.T) {
	const early, late = "finishedAt: '2026-01-01T00:00:01Z'", "finishedAt: '2026-01-01T00:00:02Z'"
	for sidecar, work := range map[string]string{
		"exitCode: 1, " + late:    "exitCode: 2, " + early,
		"exitCode: 143, " + early: "exitCode: 2, " + early,
		"exitCode: 137":           "exitCode: 137, reason: OOMKilled",
	} {
		for _, order := range []string{"[{name: a}, {name: b}]", "[{name: b}, {name: a}]"} {
			pod := podOf(t, "{spec: {restartPolicy: Never, containers: "+order+"}, status: {phase: Failed, containerStatuses: ["+
				"{name: a, state: {terminated: {"+sidecar+"}}}, {name: b, state: {terminated: {"+work+"}}}]}}")
			if got := backoff.Diagnose(pod).Message; !strings.HasPrefix(got, `container "b"`) {
				t.Errorf("with a's %s, in the order %s: %s", sidecar, order, got)
			}
		}
	}
}

func TestAContainersLastWordsStayText(t *testing.T) {
	pod := podOf(t, "{spec: {restartPolicy: Never}, status: {phase: Failed, containerStatuses: [{name: a, state: {terminated: {exitCode: 2}}}]}}")
	pod.Status.ContainerStatuses[0].State.Terminated.Message = "100%d\n\x1b[2J\xff" + strings.Repeat("é", 4096)
	got := backoff.Diagnose(pod).Message
	if !strings.HasPrefix(got, `container "a" exited with code 2: 100%d [2J?é`) || len(got) > 400 || !utf8.ValidString(got) {
		t.Errorf("message of %d bytes: %q", len(got), got)
	}
}
