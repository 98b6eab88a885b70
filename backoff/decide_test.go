package backoff_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// bench drives Decide by hand. Its pods are at once in its input, and running.
type bench struct {
	backoff.Input
	t        testing.TB
	throttle *backoff.Throttle
}

func newBench(t testing.TB, opts backoff.Options, replicas int32) *bench {
	return &bench{t: t, throttle: newThrottle(t, opts), Input: backoff.Input{Key: "pool", Replicas: replicas, Now: epoch}}
}

// decide lets wait pass, and keeps the new state.
func (b *bench) decide(wait time.Duration) backoff.Decision {
	b.t.Helper()
	b.Now = b.Now.Add(wait)
	d, err := b.throttle.Decide(b.Input)
	if err != nil {
		b.t.Fatal(err)
	}
	b.State = d.State
	return d
}

// create decides, makes the pods, and decides again so that they are seen.
func (b *bench) create(wait time.Duration) []*corev1.Pod {
	b.t.Helper()
	pods := slices.Collect(b.decide(wait).Pods(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "pool-", CreationTimestamp: metav1.NewTime(b.Now)},
		Spec:       corev1.PodSpec{NodeName: "node", RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "a"}}},
		Status: corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}))
	b.Pods = append(b.Pods, pods...)
	if len(pods) > 0 {
		b.decide(0)
	}
	return pods
}

func reject(pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: "the node is full"}
	}
}

func names(pods []*corev1.Pod) []string {
	var list []string
	for _, pod := range pods {
		list = append(list, pod.Name)
	}
	slices.Sort(list)
	return list
}

func TestDecideIsPure(t *testing.T) {
	b := newBench(t, backoff.Options{}, 40)
	reject(b.create(0)[:6]...)
	b.decide(time.Second)
	b.Now = b.Now.Add(7 * time.Second)
	encode := func(v any) string {
		data, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	summary := func() string {
		d, err := b.throttle.Decide(b.Input)
		if err != nil || d.Create != 20 {
			t.Fatalf("got %d, %v, want 5 pods for each of the 4 that lasted", d.Create, err)
		}
		text := encode([]any{d.Status, d.Condition, d.RequeueAfter, names(d.Delete), slices.Collect(d.Pods(&corev1.Pod{}))})
		clear(d.State.Cohorts)
		return text
	}
	before, first := encode(b.Input), summary()
	if diff := cmp.Diff(before, encode(b.Input)); diff != "" {
		t.Errorf("the input was changed:\n%s", diff)
	}
	slices.Reverse(b.Pods)
	b.Pods = append(b.Pods, nil)
	if diff := cmp.Diff(first, summary()); diff != "" {
		t.Errorf("the same pods gave another decision:\n%s", diff)
	}
}

func TestAFailureIsCountedOnce(t *testing.T) {
	b := newBench(t, backoff.Options{}, 3)
	pods := b.create(0)
	reject(pods[0])
	for _, seen := range [][]*corev1.Pod{pods, pods, pods[1:], pods} {
		b.Pods = seen
		if d := b.decide(time.Second); d.State.Strikes != 1 {
			t.Fatalf("one failure, with %d pods in sight: %+v", len(seen), d.State)
		}
	}
}

func TestAProbeMustLast(t *testing.T) {
	b := newBench(t, backoff.Options{}, 100)
	reject(b.create(0)...)
	d := b.decide(time.Second)
	if d.Create != 0 || b.decide(d.RequeueAfter-time.Millisecond).Create != 0 {
		t.Fatal("a pod was made before the delay was over")
	}
	if n := len(b.create(2 * time.Millisecond)); n != 1 {
		t.Fatalf("made %d pods, want one probe", n)
	}
	if d := b.decide(30*time.Second - time.Millisecond); d.Create != 0 || d.Condition.Reason != "Probing" {
		t.Fatalf("just before 30 s: %+v", d)
	}
	if d := b.decide(time.Millisecond); d.Create != 10 || d.Condition.Reason != "SlowStart" || d.State.Reason != "" {
		t.Fatalf("at 30 s: %+v", d)
	}
}

func TestUnseenCreatesAreCountedUntilTheyExpire(t *testing.T) {
	b := newBench(t, backoff.Options{}, 3)
	first := slices.Collect(b.decide(0).Pods(&corev1.Pod{}))
	b.Pods = first[2:] // Creates need not be seen in order.
	b.decide(0)
	if d := b.decide(time.Minute - time.Millisecond); d.Create != 0 || d.RequeueAfter != time.Millisecond {
		t.Fatalf("just before they expire: %+v", d)
	}
	again := slices.Collect(b.decide(time.Millisecond).Pods(&corev1.Pod{}))
	if diff := cmp.Diff(names(first[:2]), names(again)); diff != "" {
		t.Errorf("the second try must take the same names:\n%s", diff)
	}
}

func TestAPodThatDropsOutOfSightIsNotDoubledForAWhile(t *testing.T) {
	b := newBench(t, backoff.Options{}, 3)
	hidden := b.create(0)[1]
	b.Pods = slices.Delete(b.Pods, 1, 2)
	b.Now = b.Now.Add(time.Hour)
	for lost := b.Now; b.Now.Sub(lost) < 10*time.Minute; {
		for pod := range b.decide(time.Second).Pods(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pool-"}}) {
			if pod.Name == hidden.Name {
				continue // The server would refuse it.
			}
			if waited := b.Now.Sub(lost); waited < 5*time.Minute {
				t.Errorf("it was given up after only %v", waited)
			}
			return
		}
	}
	t.Error("it was never given up")
}

func TestAPodThatDropsOutOfSightAfterAScaleDownIsNotDoubled(t *testing.T) {
	b := newBench(t, backoff.Options{}, 3)
	pods := b.create(0)
	b.Pods, b.Replicas = pods[1:], 2
	b.decide(time.Hour)
	b.Pods = pods[1:2]
	again := slices.Collect(b.decide(time.Hour).Pods(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pool-"}}))
	if diff := cmp.Diff(names(pods[2:]), names(again)); diff != "" {
		t.Errorf("the replacement must take the hidden pod's name:\n%s", diff)
	}
}

func TestCreateFailed(t *testing.T) {
	b := newBench(t, backoff.Options{}, 10)
	d := b.decide(0)
	if same := d.CreateFailed(10, errors.New("late")).CreateFailed(0, nil); same.Create != 10 {
		t.Errorf("with nothing to report: %+v", same)
	}
	d = d.CreateFailed(4, errors.New("exceeded quota"))
	want := "New pods fail, so the next is held back until 2026-01-01T00:00:02Z. Last failure: FailedCreate: exceeded quota"
	if d.Create != 0 || d.RequeueAfter != 2*time.Second || d.Condition.Message != want || d.State.Ledger != "4W6L" {
		t.Errorf("got %+v", d)
	}
}

func TestTheCallerMaySupplyTheOutcome(t *testing.T) {
	for _, good := range []bool{false, true} {
		b := newBench(t, backoff.Options{Succeeded: func(*corev1.Pod) bool { return good }}, 1)
		b.create(0)[0].Status = corev1.PodStatus{Phase: corev1.PodFailed}
		if d := b.decide(time.Second); (d.Create == 1) != good || (d.Failed == 0) != good || (d.State.Strikes == 0) != good {
			t.Errorf("good work is %v: %+v", good, d)
		}
	}
}

func TestAWorkerWhoseSidecarIsBeingStoppedIsLeftToFinish(t *testing.T) {
	b := newBench(t, backoff.Options{Succeeded: func(*corev1.Pod) bool { return true }}, 1)
	b.create(0)[0].Status = podOf(t, "status: {containerStatuses: [{name: a, state: {waiting: {reason: CrashLoopBackOff}}}]}").Status
	b.Revision = "next"
	d := b.decide(time.Second)
	if want := []backoff.ReasonCount{{State: "Pending", Reason: "Finishing", Count: 1}}; !slices.Equal(d.Reasons, want) || d.Surplus != nil {
		t.Errorf("got %+v, and %d to delete", d.Counts, len(d.Surplus))
	}
}

func TestANewTemplateReplacesAPodThatDoesNotStart(t *testing.T) {
	const (
		initializing = "containerStatuses: [{name: a, state: {waiting: {reason: PodInitializing}}}]"
		unreachable  = "containerStatuses: [{name: a, state: {waiting: {reason: ErrImagePull, message: i/o timeout}}}]"
		initRuns     = ", initContainerStatuses: [{name: i, state: {running: {}}}]"
	)
	for status, want := range map[string]int{
		"containerStatuses: [{name: a, state: {waiting: {reason: ContainerCreating}}}]": 1,
		"containerStatuses: [{name: a, state: {running: {}}}]":                          0,
		initializing:            1,
		initializing + initRuns: 0,
		unreachable + initRuns:  1,
	} {
		b := newBench(t, backoff.Options{}, 1)
		b.create(0)[0].Status = podOf(t, "status: {phase: Pending, "+status+"}").Status
		b.Revision = "mended"
		if d := b.decide(29 * time.Second); d.Surplus != nil || d.RequeueAfter != time.Duration(want)*time.Second {
			t.Errorf("%s: after 29 s, %d to delete and a wait of %v", status, len(d.Surplus), d.RequeueAfter)
		}
		for _, wait := range []time.Duration{time.Second, 0, time.Hour} {
			if got := len(b.decide(wait).Surplus); got != want {
				t.Errorf("%s: %d to delete, want %d", status, got, want)
			}
		}
	}
}

func TestAServerThatExitsCleanlyHasFailed(t *testing.T) {
	b := newBench(t, backoff.Options{}, 1)
	pod := b.create(0)[0]
	pod.Spec.RestartPolicy, pod.Status = corev1.RestartPolicyAlways, corev1.PodStatus{Phase: corev1.PodSucceeded}
	if d := b.decide(time.Second); d.Condition.Reason != "BackingOff" {
		t.Errorf("got %+v", d)
	}
}

func TestTheNewestFinishedPodsAreKept(t *testing.T) {
	var pods []*corev1.Pod
	for i := range 500 {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: strconv.Itoa(i), CreationTimestamp: metav1.NewTime(epoch.Add(-time.Duration(i) * time.Minute)),
		}})
	}
	reject(pods...)
	going := pods[0].DeepCopy()
	going.DeletionTimestamp = &going.CreationTimestamp
	for _, keep := range []*int{nil, new(0), new(1), new(250), new(499), new(1 << 30)} {
		b := newBench(t, backoff.Options{KeepFinished: keep}, 0)
		b.Pods = append(slices.Clone(pods), going)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(b.Pods), func(i, j int) { b.Pods[i], b.Pods[j] = b.Pods[j], b.Pods[i] })
		kept := 3
		if keep != nil {
			kept = min(*keep, len(pods))
		}
		if diff := cmp.Diff(names(pods[kept:]), names(b.decide(0).Delete)); diff != "" {
			t.Errorf("keeping %d:\n%s", kept, diff)
		}
	}
}

func TestAnOldPodThatHasJustFailedIsKept(t *testing.T) {
	b := newBench(t, backoff.Options{KeepFinished: new(1)}, 1)
	veteran := b.create(0)[0]
	b.Replicas = 2
	rookie := b.create(time.Hour)
	reject(rookie...)
	veteran.Status = podOf(t, "status: {phase: Failed, containerStatuses: [{name: a, state: {terminated: {finishedAt: '2026-01-01T02:00:00Z'}}}]}").Status
	if diff := cmp.Diff(names(rookie), names(b.decide(time.Hour).Delete)); diff != "" {
		t.Error(diff)
	}
}

func TestScaleDownLosesTheLeast(t *testing.T) {
	b := newBench(t, backoff.Options{}, 7)
	pods := b.create(0)
	pods[0].Spec.NodeName, pods[0].Status = "", corev1.PodStatus{Phase: corev1.PodPending}
	pods[1].Status = corev1.PodStatus{Phase: corev1.PodPending}
	pods[2].Status.Conditions = nil
	pods[3].Annotations[corev1.PodDeletionCost] = "-1"
	pods[6].Annotations[corev1.PodDeletionCost] = "1"
	order := []*corev1.Pod{pods[0], pods[1], pods[2], pods[3], pods[5], pods[4], pods[6]}
	state := b.State
	for n := range len(order) + 1 {
		b.State, b.Replicas = state, int32(len(order)-n)
		if diff := cmp.Diff(names(order[:n]), names(b.decide(0).Surplus)); diff != "" {
			t.Errorf("losing %d:\n%s", n, diff)
		}
	}
}

func TestCounts(t *testing.T) {
	b := newBench(t, backoff.Options{}, 100)
	for text, n := range map[string]int{
		"status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}":                                     5,
		"status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}":      4,
		"status: {phase: Running, containerStatuses: [{name: a, state: {waiting: {reason: CrashLoopBackOff}}}]}":    2,
		"status: {phase: Running, containerStatuses: [{name: a, state: {terminated: {exitCode: 1}}}]}":              1,
		"status: {phase: Failed, reason: OutOfcpu}":                                                                 1,
		"{spec: {restartPolicy: Never}, status: {phase: Succeeded}}":                                                1,
		"{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, status: {phase: Failed, reason: AlreadyOnItsWay}}": 1,
	} {
		b.Pods = append(b.Pods, slices.Repeat([]*corev1.Pod{podOf(t, text)}, n)...)
	}
	want := backoff.Counts{Ready: 5, Pending: 4, Failing: 3, Failed: 1, Reasons: []backoff.ReasonCount{
		{State: "Pending", Reason: "Unschedulable", Count: 4},
		{State: "Failing", Reason: "CrashLoopBackOff", Count: 3},
		{State: "Failed", Reason: "OutOfcpu", Count: 1},
	}}
	if diff := cmp.Diff(want, b.decide(0).Counts); diff != "" {
		t.Error(diff)
	}
	for i := range 50 {
		b.Pods = append(b.Pods, podOf(t, fmt.Sprintf("status: {reason: R%d}", i)))
	}
	if d := b.decide(0); len(d.Reasons) != 8 || d.Failing != 53 || d.Reasons[0] != want.Reasons[0] {
		t.Errorf("with many reasons: %+v", d.Counts)
	}
}

func TestStateDoesNotGrowWithThePods(t *testing.T) {
	b := newBench(t, backoff.Options{}, 20_000)
	seen := map[string]bool{}
	for len(b.Pods) < int(b.Replicas) {
		b.Now = b.Now.Add(1100 * time.Millisecond)
		for i, pod := range slices.Collect(b.decide(0).Pods(&corev1.Pod{})) {
			if seen[pod.Name] {
				t.Fatalf("the name %s was used twice", pod.Name)
			}
			seen[pod.Name], b.Pods = true, append(b.Pods, pod)
			if i%2 == 1 { // No two neighbours are alike, which is the worst case for the ledger.
				reject(pod)
			}
		}
		if data, _ := json.Marshal(b.State); len(data) > 2000 || b.Now.Sub(epoch) > 10*time.Minute {
			t.Fatalf("with %d pods: %s", len(b.Pods), data)
		}
	}
}

func TestNamesFitInALabel(t *testing.T) {
	long := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: string(slices.Repeat([]byte("a"), 253)) + "-"}}
	for pod := range newBench(t, backoff.Options{}, 10).decide(0).Pods(long) {
		if problems := validation.IsDNS1123Label(pod.Name); problems != nil {
			t.Errorf("%s: %v", pod.Name, problems)
		}
		break
	}
}

func TestPodsFromBeforeThisPackageCount(t *testing.T) {
	b := newBench(t, backoff.Options{}, 50)
	for i := range 50 {
		pod := podOf(t, "status: {phase: Running}")
		pod.Annotations = map[string]string{"evenkeel-k8s.github.io/backoff": []string{"", "x/y", "-1/y", "99999999999999999999/y"}[i%4]}
		b.Pods = append(b.Pods, pod)
	}
	if d := b.decide(0); d.Create != 0 || d.Surplus != nil {
		t.Fatalf("got %+v", d)
	}
	b.Pods = b.Pods[30:]
	if d := b.decide(time.Second); d.Create != 30 {
		t.Errorf("30 were lost, and %d made", d.Create)
	}
}

func TestBadInput(t *testing.T) {
	throttle := newThrottle(t, backoff.Options{})
	for want, in := range map[string]backoff.Input{
		"backoff: Input.Key is empty":              {Now: epoch},
		"backoff: Input.Now is not set":            {Key: "k"},
		"backoff: Replicas is -1, want at least 0": {Key: "k", Now: epoch, Replicas: -1},
	} {
		if _, err := throttle.Decide(in); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := new(backoff.Throttle).Decide(backoff.Input{Key: "k", Now: epoch}); err == nil {
		t.Error("a zero Throttle gave no error")
	}
	if d, err := throttle.Decide(backoff.Input{Key: "k", Now: epoch, Replicas: 1<<31 - 1}); err != nil || d.Create != 10 {
		t.Errorf("the most replicas: %+v, %v", d, err)
	}
}
