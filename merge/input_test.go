package merge_test

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

func TestBadInput(t *testing.T) {
	cyclic, list, shared := object{}, []any{nil}, object{}
	cyclic["a"], cyclic["b"], list[0] = cyclic, cyclic, list
	for range 40 { // small in memory, and a trillion values as JSON
		shared = object{"a": shared, "b": shared}
	}
	with := func(value any) object { return object{"kind": "Widget", "spec": object{"x": value}} }
	in := func(frame, piece string) object { return parse(fmt.Sprintf(frame, piece)) }
	for _, c := range []struct {
		observed, desired object
		want              string
	}{
		{with(1), nil, "desired is nil"},
		{in(inSecret, ``), in(inConfigMap, ``), `kind: observed has "Secret" and desired "ConfigMap"`},
		{parse(`{apiVersion: a/v1}`), parse(`{apiVersion: a/v2}`), "apiVersion"},
		{parse(`{metadata: {name: a}}`), parse(`{metadata: {name: b}}`), `desired metadata.name: is "b", but observed has "a"`},
		{parse(`{metadata: {namespace: a}}`), parse(`{metadata: {namespace: b}}`), "metadata.namespace"},
		{nil, in(inContainer, `resources: [a]`), "desired spec.template.spec.containers[name=app].resources: got a list, want a map"},
		{nil, in(inContainer, `env: {A: b}`), "env: got a map, want a list"},
		{nil, in(inContainer, `env: [null]`), "env[0]: got null, want a map"},
		{nil, in(inSecret, `stringData: {a: 1}`), "stringData.a: got a number, want a string"},
		{nil, parse(`{metadata: {labels: {a: true}}}`), "metadata.labels.a: got a boolean, want a string"},
		{in(inConfigMap, `data: [a]`), in(inConfigMap, `data: {a: b}`), "observed data: got a list, want a map"},
		{nil, with(cyclic), "desired spec.x.a.a.a"},
		{nil, with(list), "or cyclic"},
		{with(cyclic), object{"spec": object{"y": 1}}, "observed spec.x.a.a.a"},
		{nil, with(shared), "more than 2000000 values"},
		{nil, with(make(chan int)), "spec.x: a chan int has no JSON form"},
		{nil, with(math.NaN()), "spec.x: NaN"},
	} {
		_, mergeErr := merge.Merge(c.observed, nil, c.desired)
		var observed, desired *unstructured.Unstructured
		if c.observed != nil {
			observed = &unstructured.Unstructured{Object: c.observed}
		}
		if c.desired != nil {
			desired = &unstructured.Unstructured{Object: c.desired}
		}
		_, planErr := merge.Plan(newMerger(merge.Options{}), observed, desired)
		for _, err := range []error{mergeErr, planErr} {
			if err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 400 {
				t.Errorf("got %v, want %s", err, c.want)
			}
		}
	}
	if _, err := merge.Plan[runtime.Object](newMerger(merge.Options{}), &corev1.Pod{}, &Widget{}); err == nil {
		t.Error("two Go types: got no error")
	}
	if _, err := merge.Plan(nil, nil, &corev1.Pod{}); err == nil {
		t.Error("a nil Merger: got no error")
	}
	for _, name := range []string{"", "a b", merge.KubectlAnnotation} {
		if _, err := merge.New(name, merge.Options{}); err == nil {
			t.Errorf("annotation %q: got no error", name)
		}
	}
}

func TestHardInputEnds(t *testing.T) {
	deep := func(leaf string) object {
		n := object{"leaf": leaf}
		for range 400 {
			n = object{"items": []any{n, object{"other": true}}}
		}
		return object{"spec": n}
	}
	m := newMerger(merge.Options{})
	result := must(merge.Plan(m, recorded(m, deep("a"), deep("a")), wrap(deep("b"))))
	if !reflect.DeepEqual(result.Object().Object["spec"], deep("b")["spec"]) { // cmp takes exponential time here
		t.Errorf("got %s", result.Diff())
	}
	huge := func(cpu string) object { return parse(fmt.Sprintf(inCustom, `resources: {limits: {cpu: "`+cpu+`"}}`)) }
	checkMerge(t, nil, huge("1"), huge("1"), huge("1e999999999"), huge("1e999999999"))
}

func TestGoLiterals(t *testing.T) {
	desired := object{"metadata": object{"labels": map[string]string{"a": "b"}}, "spec": object{
		"int": 1, "small": uint8(2), "float": float32(0.1), "number": json.Number("3"), "args": []string{"a"}, "none": []string(nil),
		"items": []object{{"name": corev1.ProtocolTCP}}, "pointer": new(false), "size": resource.MustParse("1Gi"), "struct": corev1.EnvVar{Name: "A"},
	}}
	want := parse(`{metadata: {labels: {a: b}}, spec: {int: 1, small: 2, float: 0.1, number: 3, args: [a], items: [{name: TCP}], pointer: false, size: 1Gi, struct: {name: A}}}`)
	for _, observed := range []object{nil, want} {
		if diff := cmp.Diff(want, must(merge.Merge(observed, desired, desired))); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestMergeReturnsAPrivateMap(t *testing.T) {
	observed, desired := parse(`{a: {b: [1]}}`), parse(`{c: {d: [1]}}`)
	for _, d := range []object{observed, desired} {
		for _, value := range must(merge.Merge(observed, nil, d)) {
			for _, list := range value.(object) {
				list.([]any)[0] = "changed"
			}
		}
	}
	if got := fmt.Sprint(observed, desired); strings.Contains(got, "changed") {
		t.Errorf("the inputs are now %s", got)
	}
}

// Widget is a custom Go type, with more of encoding/json's features than most.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec  WidgetSpec `json:"spec"`
	Local string     `json:"-"`
}

type WidgetSpec struct {
	Enabled bool                     `json:"enabled"`
	Size    *int32                   `json:"size,omitempty"`
	Every   metav1.Duration          `json:"every,omitzero"`
	Worker  corev1.PodTemplateSpec   `json:"worker"`
	Zones   map[string]corev1.EnvVar `json:"zones,omitempty"`
	Extra   *runtime.RawExtension    `json:"extra,omitempty"`
	Quoted  struct {
		N int `json:"n,string"`
	} `json:"quoted"`
}

// DeepCopyObject is shallow, which must not let Plan write to an input.
func (w *Widget) DeepCopyObject() runtime.Object { return new(*w) }

func TestCustomGoType(t *testing.T) {
	widget := func(n int32) *Widget {
		w := &Widget{ObjectMeta: metav1.ObjectMeta{Name: "x"}, Spec: WidgetSpec{
			Enabled: n > 0, Size: &n, Every: metav1.Duration{Duration: time.Duration(n)},
			Zones: map[string]corev1.EnvVar{"a": {Name: fmt.Sprint(n)}}, Extra: &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"n":%d}`, n)},
		}}
		w.Spec.Worker.Spec.Containers, w.Spec.Quoted.N = []corev1.Container{{Name: "app", Image: fmt.Sprint(n)}}, int(n)
		return w
	}
	content := func(w *Widget) *unstructured.Unstructured {
		u := wrap(respell(w))
		u.SetGroupVersionKind(widgetKind)
		return u
	}
	m := newMerger(merge.Options{})
	live := must(merge.Plan(m, nil, widget(1))).Object()
	live.Local = "kept"
	before := content(live)
	if diff := cmp.Diff(plan(t, m, nil, content(widget(1))).Object(), before); diff != "" {
		t.Errorf("create (-unstructured +typed):\n%s", diff)
	}
	got := must(merge.Plan(m, live, widget(0))).Object()
	if diff := cmp.Diff(plan(t, m, before, content(widget(0))).Object(), content(got)) + cmp.Diff(widget(0).Spec, got.Spec); diff != "" || got.Local != "kept" {
		t.Errorf("update, with Local %q:\n%s", got.Local, diff)
	}
	if diff := cmp.Diff(before, content(live)); diff != "" {
		t.Errorf("observed has changed:\n%s", diff)
	}
	if must(merge.Plan[runtime.Object](m, content(got), widget(0))).Changed() {
		t.Error("typed desired and unstructured observed differ")
	}
}

func TestConcurrentPlansShareInputs(t *testing.T) {
	m := newMerger(*rules(merge.Rule{Path: "spec.paused", Ignore: true}))
	desired := typed(read(fmt.Sprintf(inContainer, `resources: {limits: {cpu: 1000m}}`))).(*appsv1.Deployment)
	observed := typed(read(fmt.Sprintf(inContainer, `resources: {limits: {cpu: 2000m}}`))).(*appsv1.Deployment)
	custom := read(fmt.Sprintf(inCustomPod, `env: [{name: A}]`))
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if len(must(merge.Plan(m, observed, desired)).Changes()) != 1 || !must(merge.Plan(m, custom, custom)).RecordOnly() {
				t.Error("a wrong result")
			}
		})
	}
	group.Wait()
}
