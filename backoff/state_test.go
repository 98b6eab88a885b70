package backoff_test

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

// golden is a state that a release has written, the pods that it spoke of, and what must follow from them.
// Every later release must pass with these files as they are: add one, but never change one.
type golden struct {
	Why           string
	Key, Revision string
	Replicas      int32
	Now           time.Time
	State         json.RawMessage
	Pods          []*corev1.Pod
	Want          outcome
}

type outcome struct {
	Create               []string // Each pod's name and annotation.
	Surplus              []string
	RequeueAfter         string
	Reason               string
	Strikes, Probe, Owed int32
}

func readGoldens(t testing.TB) []golden {
	data, err := os.ReadFile("testdata/state-v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var goldens []golden
	if err := yaml.UnmarshalStrict(data, &goldens); err != nil {
		t.Fatal(err)
	}
	return goldens
}

func (g golden) state(t testing.TB) backoff.State {
	var state backoff.State
	if err := yaml.UnmarshalStrict(g.State, &state); err != nil {
		t.Fatal(err)
	}
	return state
}

func TestStoredStatesOpen(t *testing.T) {
	fields := map[string]any{}
	for _, g := range readGoldens(t) {
		t.Run(g.Why, func(t *testing.T) {
			state := g.state(t)
			var stored, again map[string]any
			data, _ := json.Marshal(state)
			if json.Unmarshal(g.State, &stored) != nil || json.Unmarshal(data, &again) != nil || json.Unmarshal(data, &fields) != nil {
				t.Fatalf("not an object: %s", data)
			}
			if diff := cmp.Diff(stored, again); diff != "" {
				t.Errorf("it is not written as it was read:\n%s", diff)
			}

			d, err := newThrottle(t, backoff.Options{}).Decide(backoff.Input{
				Key: g.Key, Revision: g.Revision, Replicas: g.Replicas, Now: g.Now, State: state, Pods: g.Pods,
			})
			if err != nil {
				t.Fatal(err)
			}
			got := outcome{
				Surplus: names(d.Surplus), RequeueAfter: d.RequeueAfter.Round(time.Second).String(), Reason: d.Condition.Reason,
				Strikes: d.State.Strikes, Probe: d.State.Probe, Owed: d.State.Owed,
			}
			for pod := range d.Pods(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pool-"}}) {
				got.Create = append(got.Create, pod.Name+" "+pod.Annotations["evenkeel-k8s.github.io/backoff"])
			}
			if diff := cmp.Diff(g.Want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
	if want := reflect.TypeFor[backoff.State]().NumField(); len(fields) != want {
		t.Errorf("the stored states use %d of the %d fields: add one that uses the rest", len(fields), want)
	}
}

func TestStatusSurvivesUnstructured(t *testing.T) {
	for _, g := range append(readGoldens(t), golden{State: []byte("{}")}) {
		status, again := backoff.Status{Counts: backoff.Counts{Ready: 1}, State: g.state(t)}, backoff.Status{}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &again)
		}
		if diff := cmp.Diff(status, again); err != nil || diff != "" || fields["ready"] != int64(1) {
			t.Errorf("%v, %v:\n%s", err, fields, diff)
		}
	}
}

func TestUnreadableStateIsZero(t *testing.T) {
	for _, state := range []string{
		`{"version": 1, "time": "2026-01-01T00:00:00Z"}`, `{"version": 1, "probe": 1e30}`, `{"ledger": 5}`, `"text"`, `[]`, `null`,
	} {
		status := backoff.Status{State: backoff.State{Probe: 1}}
		err := json.Unmarshal([]byte(`{"state": `+state+`, "ready": 2}`), &status)
		if diff := cmp.Diff(backoff.Status{Counts: backoff.Counts{Ready: 2}}, status); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", state, err, diff)
		}
	}
}

func TestDeepCopySharesNothing(t *testing.T) {
	status := &backoff.Status{
		Counts: backoff.Counts{Ready: 1, Reasons: []backoff.ReasonCount{{Count: 1}}},
		State:  backoff.State{Next: 1, Cohorts: []metav1.MicroTime{{Time: epoch}}},
	}
	whole, counts := status.DeepCopy(), status.Counts.DeepCopy()
	if !cmp.Equal(status, whole) || !cmp.Equal(&status.Counts, counts) {
		t.Fatalf("copied as %+v and %+v", whole, counts)
	}
	clear(status.Reasons)
	clear(status.State.Cohorts)
	if whole.Reasons[0].Count != 1 || counts.Reasons[0].Count != 1 || whole.State.Cohorts[0].IsZero() {
		t.Error("a copy changed with the original")
	}
	if (*backoff.Status)(nil).DeepCopy() != nil || (*backoff.Counts)(nil).DeepCopy() != nil || (*backoff.State)(nil).DeepCopy() != nil {
		t.Error("nil was not copied as nil")
	}
}

// TestDamagedState gives fields of a real state wild values. Whatever they are, a workload whose pods all run must
// come to full strength, lose none, and never have too many.
func TestDamagedState(t *testing.T) {
	number := rapid.OneOf(rapid.Int64Range(-2, 12), rapid.Int64Range(-1<<31, 1<<31-1), rapid.Int64())
	moment := rapid.Map(rapid.Int64Range(-1<<35, 1<<37), func(s int64) metav1.MicroTime {
		return metav1.NewMicroTime(time.Unix(epoch.Unix()+s, 0))
	})
	damage := rapid.Custom(func(rt *rapid.T) func(*backoff.State) {
		i := rapid.IntRange(0, reflect.TypeFor[backoff.State]().NumField()-1).Draw(rt, "field")
		value := reflect.New(reflect.TypeFor[backoff.State]().Field(i).Type).Elem()
		switch value.Kind() {
		case reflect.String:
			value.SetString(rapid.StringMatching(`([0-9]{0,3}[.PWLXOa-c]){0,4}|.*`).Draw(rt, "text"))
		case reflect.Int32, reflect.Int64:
			value.SetInt(number.Draw(rt, "number"))
		case reflect.Struct:
			value.Set(reflect.ValueOf(moment.Draw(rt, "time")))
		case reflect.Slice:
			value.Set(reflect.ValueOf(rapid.SliceOfN(moment, 0, 14).Draw(rt, "times")))
		}
		return func(s *backoff.State) { reflect.ValueOf(s).Elem().Field(i).Set(value) }
	})
	for seed := range 10 * *histories {
		b := newBench(t, backoff.Options{}, 30)
		reject(b.create(0)[:seed%11]...)
		b.decide(time.Second)
		for _, f := range rapid.SliceOfN(damage, 1, 4).Example(seed) {
			f(&b.State)
		}
		damaged, active := b.State, 10-seed%11
		for wait := time.Second; wait > 0 && b.Now.Sub(epoch) < 8*time.Minute; {
			d := b.decide(wait)
			if d.Surplus != nil {
				t.Fatalf("seed %d: a running pod was offered for deletion: %+v", seed, damaged)
			}
			wait = d.RequeueAfter
			for pod := range d.Pods(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pool-"}}) {
				if wait = time.Millisecond; !slices.ContainsFunc(b.Pods, func(p *corev1.Pod) bool { return p.Name == pod.Name }) {
					b.Pods, active = append(b.Pods, pod), active+1
				}
			}
		}
		if active != 30 {
			t.Fatalf("seed %d: %d pods after %v, from %+v\nto %+v", seed, active, b.Now.Sub(epoch), damaged, b.State)
		}
	}
}
