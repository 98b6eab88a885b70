package backoff_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	sim "github.com/evenkeel-k8s/evenkeel/internal/backoffsim"
)

// calls is a workload whose functions log their names, and fail with what is in errs.
type calls struct {
	backoff.Workload
	t        *testing.T
	throttle *backoff.Throttle
	clock    *clocktesting.FakePassiveClock
	log      []string
	errs     map[string]error
}

func newCalls(t *testing.T, opts backoff.Options, replicas int32) *calls {
	c := &calls{t: t, clock: clocktesting.NewFakePassiveClock(epoch), errs: map[string]error{}}
	opts.Clock = c.clock
	c.throttle = newThrottle(t, opts)
	call := func(name string) error {
		c.log = append(c.log, name)
		return c.errs[name]
	}
	c.Workload = backoff.Workload{
		Parent:   &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "pool", Generation: 7}},
		Kind:     poolKind,
		Replicas: replicas,
		Template: &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"a": "b"}}},
		Status:   &backoff.Status{}, Conditions: &[]metav1.Condition{{Type: "Other"}},
		Save:   func(context.Context) error { return call("save") },
		Delete: func(context.Context, *corev1.Pod) error { return call("delete") },
		Create: func(_ context.Context, pod *corev1.Pod) error {
			if c.errs["create"] == nil {
				c.Pods = append(c.Pods, pod)
			}
			return call("create")
		},
	}
	return c
}

func (c *calls) expect(wantCalls string, wantErr error) time.Duration {
	c.t.Helper()
	c.log = nil
	wait, err := c.throttle.Reconcile(c.t.Context(), c.Workload)
	if got := strings.Join(c.log, " "); got != wantCalls || !errors.Is(err, wantErr) {
		c.t.Fatalf("got %q and %v, want %q and %v", got, err, wantCalls, wantErr)
	}
	return wait
}

var (
	errConflict = apierrors.NewConflict(corev1.Resource("pools"), "pool", errors.New("stale"))
	errDown     = apierrors.NewServiceUnavailable("the server is shutting down")
	errQuota    = apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("exceeded quota"))
)

func TestReconcileSavesBeforeItActs(t *testing.T) {
	c := newCalls(t, backoff.Options{KeepFinished: new(0)}, 2)
	c.errs["save"] = errDown
	c.expect("save", errDown)
	if !cmp.Equal(c.Status, &backoff.Status{}) || len(*c.Conditions) != 1 {
		t.Errorf("what was not saved is still in the parent: %+v, %+v", c.Status, *c.Conditions)
	}

	clear(c.errs)
	c.expect("save create create save", nil)
	c.expect("save", nil)
	if wait := c.expect("", nil); wait != 0 {
		t.Errorf("at rest, it wants to be called in %v", wait)
	}
	if got := (*c.Conditions)[1]; got.ObservedGeneration != 7 || !got.LastTransitionTime.Time.Equal(epoch) {
		t.Errorf("condition: %+v", got)
	}
	if pod := c.Pods[0]; pod.Namespace != "demo" || pod.Annotations["a"] != "b" || len(c.Template.Annotations) != 1 {
		t.Errorf("pod %+v from template %+v", pod.ObjectMeta, c.Template.ObjectMeta)
	}

	reject(c.Pods...)
	c.errs["save"] = errConflict
	if wait := c.expect("save", nil); wait != time.Second {
		t.Errorf("after a conflict, it wants to be called in %v", wait)
	}
	clear(c.errs)
	c.expect("save delete delete", nil)
	c.errs["delete"] = apierrors.NewNotFound(corev1.Resource("pods"), "")
	c.expect("delete delete", nil)

	c.Template.Spec.Hostname = "mended"
	c.expect("save create save delete delete", nil)
}

func TestAFailedDeleteDelaysNoProbe(t *testing.T) {
	c := newCalls(t, backoff.Options{KeepFinished: new(0)}, 2)
	c.expect("save create create save", nil)
	reject(c.Pods...)
	c.errs["delete"] = errDown
	if wait := c.expect("save delete delete", nil); wait < 4*time.Second || wait > 5*time.Second {
		t.Errorf("the first probe is due in %v", wait)
	}
	c.Replicas = 0
	c.expect("save delete delete", errDown)
}

func TestReconcileSavesTheCallersChangesOnce(t *testing.T) {
	c := newCalls(t, backoff.Options{}, 0)
	c.expect("save", nil)
	c.expect("", nil)
	c.StatusChanged = true
	c.expect("save", nil)
}

func TestPodsComeFromTheTemplateAsItWasGiven(t *testing.T) {
	c := newCalls(t, backoff.Options{}, 1)
	c.Template.Labels = map[string]string{"added": "in memory"}
	c.Save = func(context.Context) error {
		clear(c.Template.Labels) // As a client does that decodes the server's answer into the parent.
		return nil
	}
	if c.expect("create", nil); c.Pods[0].Labels["added"] == "" {
		t.Errorf("the pod has the labels %v", c.Pods[0].Labels)
	}
}

func TestReconcileWhenACreateFails(t *testing.T) {
	broken := errors.New("connection reset")
	for failure, want := range map[error]error{errQuota: nil, broken: broken} {
		c := newCalls(t, backoff.Options{}, 5)
		c.errs["create"] = failure
		c.expect("save create save", want)
		if wait := c.expect("", nil); wait != 2*time.Second || !strings.Contains((*c.Conditions)[1].Message, failure.Error()) {
			t.Errorf("waits for %v, with %+v", wait, *c.Conditions)
		}
	}
}

func TestReconcileTouchesOnlyItsOwnPods(t *testing.T) {
	c := newCalls(t, backoff.Options{}, 5)
	c.expect("save create create create create create save", nil)
	c.Pods[0].OwnerReferences = nil
	c.Pods[1].OwnerReferences[0].UID = "another"
	c.Pods[2].OwnerReferences[0].Name = "another"
	c.Pods[3].Namespace = "another"
	c.Replicas, c.Conditions, c.Pods = 0, nil, append(c.Pods, nil)
	c.expect("save delete", nil)

	c.Parent.SetDeletionTimestamp(&metav1.Time{Time: epoch})
	c.Replicas = 10
	c.expect("", nil)
}

func TestReconcileSpreadsABacklogOfDeletes(t *testing.T) {
	c := newCalls(t, backoff.Options{}, 1)
	c.expect("save create save", nil)
	reject(c.Pods...)
	c.Replicas, c.Pods = 0, slices.Repeat(c.Pods, 2000)
	if wait := c.expect("save"+strings.Repeat(" delete", 500), nil); wait != time.Second {
		t.Errorf("it will go on in %v", wait)
	}
}

func TestAParentThatCannotSaveDoesNotDrainTheBudget(t *testing.T) {
	budget, err := backoff.NewBudget(time.Hour, 1)
	if err != nil {
		t.Fatal(err)
	}
	c := newCalls(t, backoff.Options{Budget: budget}, 1)
	c.expect("save create save", nil)
	reject(c.Pods...)
	c.clock.SetTime(epoch.Add(time.Minute))
	c.errs["save"] = errConflict
	c.expect("save", nil)
	clear(c.errs)
	c.expect("save create save", nil)

	reject(c.Pods...)
	c.clock.SetTime(epoch.Add(2 * time.Minute))
	if wait := c.expect("save", nil); wait.Round(time.Second) != 59*time.Minute || (*c.Conditions)[1].Reason != "OutOfBudget" {
		t.Errorf("waits for %v, with %+v", wait, *c.Conditions)
	}
	c.clock.SetTime(epoch.Add(30 * time.Minute))
	c.expect("", nil)
}

func TestReconcileNamesWhatIsMissing(t *testing.T) {
	for field, unset := range map[string]func(*backoff.Workload){
		"Parent":   func(w *backoff.Workload) { w.Parent = nil },
		"Kind":     func(w *backoff.Workload) { w.Kind.Kind = "" },
		"Template": func(w *backoff.Workload) { w.Template = nil },
		"Status":   func(w *backoff.Workload) { w.Status = nil },
		"Save":     func(w *backoff.Workload) { w.Save = nil },
		"Create":   func(w *backoff.Workload) { w.Create = nil },
		"Delete":   func(w *backoff.Workload) { w.Delete = nil },
	} {
		c := newCalls(t, backoff.Options{}, 1)
		unset(&c.Workload)
		if _, err := c.throttle.Reconcile(t.Context(), c.Workload); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("with no %s: %v", field, err)
		}
	}
}

type recorder []string

func (r *recorder) Eventf(_, _ runtime.Object, eventType, reason, _, note string, args ...any) {
	*r = append(*r, eventType+" "+reason+": "+fmt.Sprintf(note, args...))
}

func TestEventsComeOnChangeOnly(t *testing.T) {
	var events recorder
	w := sim.NewWorld(1)
	p := w.Evenkeel(newThrottle(t, backoff.Options{Clock: w, Recorder: &events}), 3, nil)
	for _, fate := range []sim.Fate{{End: sim.Rejected, After: time.Second}, {End: sim.Refused}, {End: sim.BadImage}} {
		p.Fate = func() sim.Fate { return fate }
		for range 60 {
			w.Run(time.Minute)
			p.Stop(time.Second)
		}
	}
	const probing = "Warning BackingOff: Making one pod at a time until one lasts: "
	want := recorder{
		probing + `SysctlForbidden: Pod was rejected: forbidden sysctl: "kernel.msgmax" not allowlisted`,
		"Warning PodsFailed: SysctlForbidden: 3 of the pods",
		probing + "FailedCreate: pods",
		"Warning PodsFailing: ImagePullBackOff: 1 of the pods",
		"Normal Resumed: No longer making one pod at a time",
	}
	if !slices.EqualFunc(events, want, strings.HasPrefix) {
		t.Error(cmp.Diff(want, events))
	}
}
