package merge_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// learned returns an object that was created as desired and stored as stored, with what Learn made of that.
func learned(t *testing.T, m *merge.Merger, frame, desired, stored string) *unstructured.Unstructured {
	t.Helper()
	d := read(fmt.Sprintf(frame, desired))
	result := must(merge.Learn(m, recorded(m, parse(fmt.Sprintf(frame, stored)), d.Object), d))
	if !result.RecordOnly() || len(result.Rewritten()) == 0 {
		t.Fatalf("Learn: RecordOnly %v, rewritten %v", result.RecordOnly(), result.Rewritten())
	}
	return result.Object()
}

func TestLearnedRewritesAreQuiet(t *testing.T) {
	for name, c := range map[string][3]string{
		"a value":         {inContainer, `workingDir: /a/long/enough/path`, `workingDir: /b`},
		"a pruned field":  {inCustom, `a: 1, b: {c: 1}`, `a: 1`},
		"a removed item":  {inContainer, `env: [{name: A}, {name: B}]`, `env: [{name: B}]`},
		"an order":        {inContainer, `env: [{name: B}, {name: A}]`, `env: [{name: A}, {name: B}]`},
		"a rival":         {inContainer, `env: [{name: A, value: a}]`, `env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]`},
		"a widened grant": {inRole, `rules: []`, `rules: [{verbs: [get]}]`},
	} {
		t.Run(name, func(t *testing.T) {
			m, desired := newMerger(merge.Options{}), read(fmt.Sprintf(c[0], c[1]))
			live := learned(t, m, c[0], c[1], c[2])
			if result := plan(t, m, live, desired); result.Changed() || len(result.Rewritten()) == 0 {
				t.Errorf("got patch %s and rewritten %v", result.Patch(), result.Rewritten())
			}
			if must(merge.Learn(m, live, desired)).Changed() {
				t.Error("learning it again makes a write")
			}
		})
	}
}

func TestLearnedRewritesHideNothingElse(t *testing.T) {
	const ours = `containers: [{name: a, image: registry.test/app:1}, {name: b, image: b}]`
	const mirrored = `containers: [{name: a, image: mirror.test/app:1}, {name: b, image: b}]`
	m := newMerger(merge.Options{})
	record := learned(t, m, inPod, ours, mirrored).GetAnnotations()[annotation]
	for name, c := range map[string]struct{ observed, desired, want string }{
		"desired changes it": {mirrored, strings.Replace(ours, ":1", ":2", 1), `~ [name=a].image: "mirror.test/app:1" -> "registry.test/app:2"`},
		"it drifts":          {strings.Replace(mirrored, ":1", ":9", 1), ours, `~ [name=a].image: "mirror.test/app:9" -> "registry.test/app:1"`},
		"something else":     {mirrored, strings.Replace(ours, "image: b", "image: c", 1), `~ [name=b].image: "b" -> "c"`},
		"desired drops it":   {mirrored, `containers: [{name: b, image: b}]`, `- [name=a]: {"image":"mirror.test/app:1","name":"a"}`},
	} {
		result := plan(t, m, annotate(read(fmt.Sprintf(inPod, c.observed)), annotation, record), read(fmt.Sprintf(inPod, c.desired)))
		if got := strings.TrimSpace(strings.ReplaceAll(result.Diff(), "spec.template.spec.containers", "")); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestPrunedFieldIsSentAgainWithARealChange(t *testing.T) {
	m := newMerger(merge.Options{})
	result := plan(t, m, learned(t, m, inCustom, `a: 1, b: 1`, `a: 1`), read(fmt.Sprintf(inCustom, `a: 2, b: 1`)))
	if want := "~ spec.a: 1 -> 2\n+ spec.b: 1\n"; result.Diff() != want {
		t.Errorf("got %q, want %q", result.Diff(), want)
	}
}

func TestSecretValuesAreNotLearned(t *testing.T) {
	m, desired := newMerger(merge.Options{}), read(fmt.Sprintf(inSecret, `stringData: {a: ours}`))
	result := must(merge.Learn(m, recorded(m, parse(fmt.Sprintf(inSecret, `data: {a: eg==}`)), desired.Object), desired))
	if got := fmt.Sprint(result.Rewritten()); result.Changed() || got != "[~ data.a: (hidden) -> (hidden)]" {
		t.Errorf("got Changed %v and %s", result.Changed(), got)
	}
}
