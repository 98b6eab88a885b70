package merge_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

const annotation = "example.test/applied"

type object = map[string]any

// tb is what both testing and rapid offer.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
	Errorf(format string, args ...any)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// parse reads YAML. The empty text is nil.
func parse(text string) object {
	var content object
	if err := yaml.Unmarshal([]byte(text), &content); err != nil {
		panic(fmt.Sprintf("%v in %s", err, text))
	}
	return content
}

// wrap returns a private copy of content, or nil.
func wrap(content object) *unstructured.Unstructured {
	if content == nil {
		return nil
	}
	return &unstructured.Unstructured{Object: runtime.DeepCopyJSON(content)}
}

func read(text string) *unstructured.Unstructured { return wrap(parse(text)) }

func newMerger(opts merge.Options) *merge.Merger { return must(merge.New(annotation, opts)) }

// annotate sets an annotation, or removes it if the value is empty.
func annotate(u *unstructured.Unstructured, key, value string) *unstructured.Unstructured {
	u = u.DeepCopy()
	annotations := u.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	if annotations[key] = value; value == "" {
		delete(annotations, key)
	}
	if len(annotations) == 0 {
		annotations = nil
	}
	u.SetAnnotations(annotations)
	return u
}

// recorded returns observed with the record of last, if there is a last.
func recorded(m *merge.Merger, observed, last object) *unstructured.Unstructured {
	if last == nil {
		return wrap(observed)
	}
	return annotate(wrap(observed), annotation, must(merge.Plan(m, nil, wrap(last))).Object().GetAnnotations()[annotation])
}

func bare(u *unstructured.Unstructured) object { return annotate(u, annotation, "").Object }

// quickDiff is cmp.Diff, which is too slow for the fuzzer, run only where there is a difference.
func quickDiff[T any](want, got T) string {
	if reflect.DeepEqual(want, got) {
		return ""
	}
	return cmp.Diff(want, got)
}

// plan is Plan, with checks of all that must hold for every result.
func plan(t tb, m *merge.Merger, observed, desired *unstructured.Unstructured) merge.Result[*unstructured.Unstructured] {
	t.Helper()
	observedBefore, desiredBefore := observed.DeepCopy(), desired.DeepCopy()
	result, err := merge.Plan(m, observed, desired)
	if err != nil {
		t.Fatalf("Plan: %v", err)
	}
	if diff := quickDiff(observedBefore, observed) + quickDiff(desiredBefore, desired); diff != "" {
		t.Fatalf("Plan changed an input:\n%s", diff)
	}
	if same := reflect.DeepEqual(observed, result.Object()); same == result.Changed() {
		t.Fatalf("Changed is %v, and so is whether the object equals observed", same)
	}
	if observed != nil && result.Changed() {
		if diff := quickDiff(respell(result.Object().Object), patched(t, observed.Object, result.Patch())); diff != "" {
			t.Fatalf("patch %s does not make the object (-object +patched):\n%s", result.Patch(), diff)
		}
	}
	if again := must(merge.Plan(m, result.Object(), desired)); again.Changed() {
		t.Fatalf("a second plan changes:\n%s%s", again.Diff(), again.Patch())
	}
	return result
}

// respell returns a value as JSON would bring it back.
func respell(value any) object {
	var content object
	if err := utiljson.Unmarshal(must(json.Marshal(value)), &content); err != nil {
		panic(err)
	}
	return content
}

func tryPatch(content object, patch []byte) (object, error) {
	data, err := must(jsonpatch.DecodePatch(patch)).Apply(must(json.Marshal(content)))
	if err != nil {
		return nil, err
	}
	return respell(json.RawMessage(data)), nil
}

func patched(t tb, content object, patch []byte) object {
	t.Helper()
	result, err := tryPatch(content, patch)
	if err != nil {
		t.Fatalf("patch %s: %v", patch, err)
	}
	return result
}

// typed returns u in its Go type, with an empty TypeMeta, or nil if it has none.
func typed(u *unstructured.Unstructured) runtime.Object {
	target, err := scheme.Scheme.New(u.GroupVersionKind())
	if err != nil {
		return nil
	}
	if err := json.Unmarshal(must(json.Marshal(u)), target); err != nil {
		panic(err)
	}
	target.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return target
}

// checkTyped checks that typed objects give the result that their unstructured forms gave.
func checkTyped(t tb, m *merge.Merger, observed, desired *unstructured.Unstructured, want merge.Result[*unstructured.Unstructured]) {
	t.Helper()
	o, d := typed(observed), typed(desired)
	if d == nil {
		return
	}
	got, err := merge.Plan(m, o, d)
	if err != nil {
		t.Fatalf("typed: %v", err)
	}
	if !cmp.Equal(respell(o), respell(typed(observed))) || !cmp.Equal(respell(d), respell(typed(desired))) {
		t.Fatalf("typed: Plan changed an input")
	}
	if got.Changed() != want.Changed() || got.RecordOnly() != want.RecordOnly() {
		t.Errorf("typed: Changed %v and RecordOnly %v differ from unstructured:\n%s", got.Changed(), got.RecordOnly(), got.Diff())
	}
	if !equality.Semantic.DeepEqual(typed(want.Object()), got.Object()) {
		t.Errorf("typed (-unstructured +typed):\n%s", cmp.Diff(respell(typed(want.Object())), respell(got.Object())))
	}
}

// checkMerge checks one three-way merge through Plan, typed and not, and through Merge if there are no options.
func checkMerge(t *testing.T, opts *merge.Options, observed, last, desired, want object) {
	t.Helper()
	if opts == nil {
		opts = &merge.Options{}
		got, err := merge.Merge(observed, last, desired)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("Merge (-want +got):\n%s", diff)
		}
	}
	m := newMerger(*opts)
	live := recorded(m, observed, last)
	result := plan(t, m, live, wrap(desired))
	if diff := cmp.Diff(bare(wrap(want)), bare(result.Object())); diff != "" {
		t.Errorf("Plan (-want +got):\n%s", diff)
	}
	if differs := !cmp.Equal(observed, want); differs != (len(result.Changes()) > 0) {
		t.Errorf("got changes %v, want some: %v", result.Changes(), differs)
	}
	checkTyped(t, m, live, wrap(desired), result)
}
