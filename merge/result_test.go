package merge_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

func TestPatchHoldsJustTheChange(t *testing.T) {
	m := newMerger(merge.Options{})
	desired := read(fmt.Sprintf(inContainer, `args: [a]`))
	observed := recorded(m, parse(fmt.Sprintf(inContainer, `args: [b], tty: true`)), desired.Object)
	observed.SetResourceVersion("7")
	want := `[{"op":"replace","path":"/metadata/resourceVersion","value":"7"},` +
		`{"op":"test","path":"/spec/template/spec/containers/0/name","value":"app"},` +
		`{"op":"replace","path":"/spec/template/spec/containers/0/args","value":["a"]}]`
	if got := string(plan(t, m, observed, desired).Patch()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// TestPatchErasesNothingUnseen plans on a partial view, and patches the whole object.
func TestPatchErasesNothingUnseen(t *testing.T) {
	for name, c := range map[string]struct{ last, seen, stored, desired, want string }{
		"a field in an item":       {``, `l: [{name: a, v: 1}, {name: b}]`, `l: [{name: a, v: 1, u: 1}, {name: b, u: 2}]`, `l: [{name: b}, {name: a, v: 2}]`, `l: [{name: b, u: 2}, {name: a, v: 2, u: 1}]`},
		"a map that looks missing": {``, ``, `m: {u: 1}`, `m: {a: 1}`, "refused"},
		"a map that looks empty":   {`m: {a: 1}`, `m: {a: 1}`, `m: {a: 1, u: 1}`, ``, "refused"},
		"an item before ours":      {`l: [{name: a}, {name: b}]`, `l: [{name: a}, {name: b}]`, `l: [{name: u}, {name: a}, {name: b}]`, `l: [{name: b}]`, "refused"},
		"an item with no key":      {``, `l: [{a: {b: 1}, c: 1}]`, `l: [{u: 1}, {a: {b: 1}, c: 1}]`, `l: [{a: {b: 1}, c: 2}]`, "refused"},
	} {
		m, in := newMerger(merge.Options{}), func(spec string) object { return parse(fmt.Sprintf(inCustom, spec)) }
		last := in(c.last)
		if c.last == "" {
			last = in(c.desired)
		}
		patch := plan(t, m, recorded(m, in(c.seen), last), wrap(in(c.desired))).Patch()
		got, err := tryPatch(recorded(m, in(c.stored), last).Object, patch)
		if (err != nil) != (c.want == "refused") || err == nil && !cmp.Equal(in(c.want)["spec"], got["spec"]) {
			t.Errorf("%s: got %v and error %v, want %s", name, got["spec"], err, c.want)
		}
	}
}

func TestPatchStaysWithinTheServersLimit(t *testing.T) {
	m, desired := newMerger(merge.Options{}), read(fmt.Sprintf(inCustom, ``))
	var items []any
	for i := range 6000 {
		items = append(items, object{"name": fmt.Sprint(i)})
	}
	desired.Object["spec"] = object{"items": items}
	live := must(merge.Plan(m, nil, desired)).Object()
	slices.Reverse(items)
	var operations []any
	if err := json.Unmarshal(plan(t, m, live, desired).Patch(), &operations); err != nil || len(operations) > 10_000 {
		t.Errorf("got %d operations, error %v", len(operations), err)
	}
}

func TestDiff(t *testing.T) {
	m := newMerger(merge.Options{})
	for _, c := range []struct{ frame, last, desired, want string }{
		{inContainer, `env: [{name: A}, {name: B}, {name: C}]`, `env: [{name: B}, {name: A}, {name: "a b"}]`, `- spec.template.spec.containers[name=app].env[name=C]: {"name":"C"}
+ spec.template.spec.containers[name=app].env[name="a b"]: {"name":"a b"}
~ spec.template.spec.containers[name=app].env: ["name=A","name=B"] -> ["name=B","name=A"]
`},
		{inConfigMap, `data: {a/b~c: "1\n2\n3"}`, `data: {a/b~c: "1\n\e[2J\n3"}`, "~ data[\"a/b~c\"]: from line 2\n    - 2\n    + \\x1b[2J\n"},
		{inConfigMap, `data: {a: x}`, `data: {a: x, "\e": "\u202e<` + strings.Repeat("z", 300) + `"}`, `+ data["\x1b"]: "\u202e<` + strings.Repeat("z", 197) + "... (306 bytes)\n"},
	} {
		live := plan(t, m, nil, read(fmt.Sprintf(c.frame, c.last))).Object()
		if diff := cmp.Diff(c.want, plan(t, m, live, read(fmt.Sprintf(c.frame, c.desired))).Diff()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestSecretsAreMasked(t *testing.T) {
	m := newMerger(*rules(merge.Rule{Path: "spec.auth", Sensitive: true}))
	secret := func(data, inRecord string) *unstructured.Unstructured {
		return annotate(read(fmt.Sprintf(inSecret, data)), merge.KubectlAnnotation, `{"data":{"a":"`+inRecord+`"}}`)
	}
	for name, pair := range map[string][2]*unstructured.Unstructured{
		"create":   {nil, secret(`stringData: {a: hunter2}`, "hunter2")},
		"change":   {secret(`stringData: {a: hunter1}`, "hunter1"), secret(`stringData: {a: hunter2, b: hunter3}`, "hunter2")},
		"drop":     {secret(`stringData: {a: hunter1}`, "hunter1"), read(fmt.Sprintf(inSecret, ``))},
		"passed":   {nil, annotate(configMap(``), merge.KubectlAnnotation, `{"kind":"Secret","stringData":{"a":"hunter2"}}`)},
		"the rule": {read(fmt.Sprintf(inCustom, `auth: {users: [{name: hunter1}]}`)), read(fmt.Sprintf(inCustom, `auth: {users: [{name: hunter2}], pin: hunter3}`))},
	} {
		live := pair[0]
		if live != nil {
			live = plan(t, m, nil, live).Object()
		}
		result := plan(t, m, live, pair[1])
		shown := result.Diff() + string(must(json.Marshal(result.Changes()))) + result.Object().GetAnnotations()[annotation]
		if !strings.Contains(shown, "(hidden)") || strings.Contains(shown, "hunter") || strings.Contains(shown, "aHVudGVy") {
			t.Errorf("%s: got %s", name, shown)
		}
	}
	got := m.Redact(`denied: "a\"b", aHVudGVyMg== and hunter2 in x`, nil, secret(`data: {a: aHVudGVyMg==}, stringData: {b: 'a"b'}`, ""))
	if want := `denied: "(hidden)", (hidden) and (hidden) in x`; got != want {
		t.Errorf("Redact: got %s, want %s", got, want)
	}
	if got, want := m.Redact(`Secret has "e"`, secret(`stringData: {a: e}`, "")), `Secret has "(hidden)"`; got != want {
		t.Errorf("Redact: got %s, want %s", got, want)
	}
	misspelt := plan(t, m, nil, secret(`stringdata: {password: hunter2}`, ""))
	if text := misspelt.Diff() + fmt.Sprint(misspelt.Object().GetAnnotations()); strings.Contains(text, "hunter2") {
		t.Errorf("a misspelt field shows in %s", text)
	}
}
