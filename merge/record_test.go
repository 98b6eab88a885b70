package merge_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

func configMap(data string) *unstructured.Unstructured {
	return read(`{apiVersion: v1, kind: ConfigMap, metadata: {name: x, namespace: ns}, data: {` + data + `}}`)
}

func keys(u *unstructured.Unstructured) int {
	data, _ := u.Object["data"].(object)
	return len(data)
}

// TestStoredRecords opens records as version 1 wrote them. The file is never to be changed, only added to.
func TestStoredRecords(t *testing.T) {
	for name, c := range parse(string(must(os.ReadFile("testdata/records-v1.yaml")))) {
		t.Run(name, func(t *testing.T) {
			m, part := newMerger(merge.Options{}), func(key string) *unstructured.Unstructured { return wrap(c.(object)[key].(object)) }
			if result := plan(t, m, part("stored"), part("desired")); result.Changed() {
				t.Errorf("the same desired makes a write: %s", result.Patch())
			}
			result := plan(t, m, part("stored"), part("emptied"))
			if diff := cmp.Diff(part("emptied").Object, bare(result.Object())); diff != "" || result.Record() != merge.RecordFound {
				t.Errorf("record %s; dropping everything leaves (-want +got):\n%s", result.Record(), diff)
			}
		})
	}
}

func TestRecordStates(t *testing.T) {
	m := newMerger(merge.Options{})
	live := plan(t, m, nil, configMap(`a: x, b: x`)).Object()
	text := live.GetAnnotations()[annotation]
	edit := func(f func(u *unstructured.Unstructured)) *unstructured.Unstructured {
		u := live.DeepCopy()
		f(u)
		return u
	}
	for name, c := range map[string]struct {
		observed *unstructured.Unstructured
		want     merge.RecordState
	}{
		"restored":       {edit(func(u *unstructured.Unstructured) { u.SetUID("new"); u.SetResourceVersion("1") }), merge.RecordFound},
		"none":           {annotate(live, annotation, ""), merge.RecordMissing},
		"cut short":      {annotate(live, annotation, text[:len(text)-3]), merge.RecordDamaged},
		"a bad checksum": {annotate(live, annotation, strings.Replace(text, `"x"`, `"#x"`, 1)), merge.RecordDamaged},
		"not ours":       {annotate(live, annotation, `{"data":{"b":"x"}}`), merge.RecordDamaged},
		"too deep":       {annotate(live, annotation, strings.Replace(text, `"x"`, strings.Repeat("[", 5000)+strings.Repeat("]", 5000), 1)), merge.RecordDamaged},
		"other name":     {edit(func(u *unstructured.Unstructured) { u.SetName("other") }), merge.RecordCopied},
		"other place":    {edit(func(u *unstructured.Unstructured) { u.SetNamespace("other") }), merge.RecordCopied},
		"other kind":     {edit(func(u *unstructured.Unstructured) { u.SetAPIVersion("example.test/v1") }), merge.RecordCopied},
	} {
		t.Run(name, func(t *testing.T) {
			desired := annotate(c.observed, annotation, "")
			desired.Object["data"] = object{"a": "x"}
			result := plan(t, m, c.observed, desired)
			if found := c.want == merge.RecordFound; result.Record() != c.want || result.RecordOnly() == found || m.HasRecord(c.observed) != found {
				t.Errorf("got state %s, RecordOnly %v and HasRecord %v; want %s", result.Record(), result.RecordOnly(), m.HasRecord(c.observed), c.want)
			}
		})
	}
	newer := annotate(live, annotation, `{"evenkeel":2,"anything":[]}`)
	if _, err := merge.Plan(m, newer, configMap(``)); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a newer record: got %v", err)
	}
}

func TestRecordOutlivesWhatTheServerFillsIn(t *testing.T) {
	m := newMerger(merge.Options{})
	desired := read(`{apiVersion: v1, kind: ConfigMap, metadata: {generateName: x-}, data: {a: x}}`)
	live := plan(t, m, nil, desired).Object()
	live.SetName("x-abcde")
	live.SetNamespace("ns")
	if result := plan(t, m, live, desired); result.Changed() {
		t.Errorf("got %s", result.Patch())
	}
}

func TestRecordsInDesiredAreStripped(t *testing.T) {
	m := newMerger(merge.Options{})
	parents := plan(t, m, nil, configMap(`a: x`)).Object().GetAnnotations()[annotation]
	clean := read(fmt.Sprintf(inDeployment, `template: {metadata: {annotations: {a: b}}}`))
	passedDown := annotate(annotate(clean, annotation, "anything"), "example.test/other", parents)
	if err := unstructured.SetNestedField(passedDown.Object, parents, "spec", "template", "metadata", "annotations", annotation); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(plan(t, m, nil, clean).Object(), plan(t, m, nil, passedDown).Object()); diff != "" {
		t.Error(diff)
	}
}

func TestRecordIgnoresMeaninglessOrder(t *testing.T) {
	m := newMerger(merge.Options{})
	live := plan(t, m, nil, read(fmt.Sprintf(inPod, `volumes: [{name: a}, {name: b}]`))).Object()
	if result := plan(t, m, live, read(fmt.Sprintf(inPod, `volumes: [{name: b}, {name: a}]`))); result.Changed() {
		t.Errorf("got %s", result.Patch())
	}
}

func TestRecordHoldsNothingOfASecret(t *testing.T) {
	m := newMerger(merge.Options{})
	recordOf := func(password string) string {
		secret := read(fmt.Sprintf(inSecret, fmt.Sprintf(`data: {a: %s}, stringData: {b: %s}`, base64.StdEncoding.EncodeToString([]byte(password)), password)))
		secret = annotate(secret, merge.KubectlAnnotation, `{"stringData":{"b":"`+password+`"}}`)
		return plan(t, m, nil, secret).Object().GetAnnotations()[annotation]
	}
	if a, b := recordOf("short"), recordOf("another-and-much-longer"); a != b {
		t.Errorf("the record depends on the values:\n%s\n%s", a, b)
	}
}

func TestRecordFits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	text := func(n int) string {
		b := make([]byte, n)
		for i := range b {
			b[i] = 'a' + byte(random.IntN(26))
		}
		return string(b)
	}
	for name, c := range map[string]struct {
		keys, keySize, valueSize, otherAnnotations int
		omitted                                    []string
	}{
		"one large value":       {1, 5, 300 << 10, 0, nil},
		"many values":           {10_000, 10, 20, 0, nil},
		"keys that cannot fit":  {3000, 200, 1, 0, []string{"data"}},
		"little room left over": {1000, 20, 1, 250 << 10, []string{"data"}},
	} {
		t.Run(name, func(t *testing.T) {
			m, desired, data := newMerger(merge.Options{}), annotate(configMap(``), "other", text(c.otherAnnotations)), object{"dropped": "x"}
			for range c.keys {
				data[text(c.keySize)] = text(c.valueSize)
			}
			desired.Object["data"] = data
			desired.SetLabels(map[string]string{"dropped": "x"})
			created := must(merge.Plan(m, nil, desired))
			if err := validation.ValidateAnnotationsSize(created.Object().GetAnnotations()); err != nil {
				t.Fatal(err)
			}
			if must(merge.Plan(m, created.Object(), desired)).Changed() {
				t.Error("a second plan makes a write")
			}
			delete(data, "dropped")
			desired.SetLabels(nil)
			result := must(merge.Plan(m, created.Object(), desired))
			if !slices.Equal(created.Omitted(), c.omitted) || !slices.Equal(result.Omitted(), c.omitted) {
				t.Errorf("omitted %v and then %v, want %v", created.Omitted(), result.Omitted(), c.omitted)
			}
			if got, want := keys(result.Object()), c.keys+len(c.omitted); got != want || result.Object().GetLabels() != nil {
				t.Errorf("got %d keys and labels %v, want %d and none", got, result.Object().GetLabels(), want)
			}
		})
	}
}

func TestTwoControllers(t *testing.T) {
	a, b := newMerger(merge.Options{}), must(merge.New("example.test/b", merge.Options{}))
	pod := func(spec string) *unstructured.Unstructured { return read(fmt.Sprintf(inPod, spec)) }
	const ofA = `hostname: h, containers: [{name: app, image: i, env: [{name: A}]}]`
	live := plan(t, a, nil, pod(ofA)).Object()
	ofB := pod(`hostname: h, containers: [{name: app, image: i, env: [{name: B}]}]`)
	live = plan(t, b, live, ofB).Object()
	if plan(t, a, live, pod(ofA)).Changed() || plan(t, b, live, ofB).Changed() {
		t.Error("they fight")
	}
	live = plan(t, b, live, pod(``)).Object()
	if diff := cmp.Diff(pod(ofA).Object["spec"], live.Object["spec"]); diff != "" {
		t.Errorf("after one has dropped its part (-want +got):\n%s", diff)
	}
}

func FuzzRecord(f *testing.F) {
	stored := parse(string(must(os.ReadFile("testdata/records-v1.yaml"))))
	for _, c := range stored {
		f.Add(wrap(c.(object)["stored"].(object)).GetAnnotations()[annotation])
	}
	c := stored["plain"].(object)
	m := newMerger(merge.Options{AdoptAnnotations: []string{merge.KubectlAnnotation}})
	f.Fuzz(func(t *testing.T, text string) {
		for _, key := range []string{annotation, merge.KubectlAnnotation, "example.test/other"} {
			observed := annotate(annotate(wrap(c["stored"].(object)), annotation, ""), key, strings.ToValidUTF8(text, ""))
			for _, desired := range []string{"desired", "emptied"} {
				if _, err := merge.Plan(m, observed, wrap(c[desired].(object))); err == nil {
					plan(t, m, observed, wrap(c[desired].(object)))
				} else if !strings.Contains(err.Error(), "has version") {
					t.Fatal(err)
				}
			}
		}
	})
}
