package merge_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

func rules(rules ...merge.Rule) *merge.Options { return &merge.Options{Rules: rules} }

func TestRules(t *testing.T) {
	const containers = "spec.template.spec.containers"
	password := rules(merge.Rule{Path: "stringData.password", CreateOnly: true})
	run(t, []scenario{
		{name: "ignore", frame: inDeployment, opts: rules(merge.Rule{Path: "spec.replicas", Ignore: true}), observed: `replicas: 7`, desired: `replicas: 1`},
		{name: "ignore in one item", frame: inPod, opts: rules(merge.Rule{Path: containers + "[name=a].image", Ignore: true}),
			observed: `containers: [{name: a, image: z}, {name: b, image: z}]`, desired: `containers: [{name: a, image: i}, {name: b, image: i}]`,
			want: `containers: [{name: a, image: z}, {name: b, image: i}]`},
		{name: "a rule leaves a custom pod template its own", frame: inCustomPod, last: noRecord,
			opts:     rules(merge.Rule{Path: "spec.worker.spec.containers[*].workingDir", Ignore: true}),
			observed: `env: [{name: A, value: a}]`, desired: `workingDir: w, env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]`,
			want: `env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]`},
		{name: "a rule for another kind", frame: inCustom, opts: rules(merge.Rule{Kind: schema.GroupKind{Group: "other.test", Kind: "Widget"}, Path: "spec.a", Ignore: true}),
			observed: `a: 1`, desired: `a: 2`, want: `a: 2`},
		{name: "create-only keeps a password", frame: inSecret, opts: password, observed: `data: {password: YQ==, user: YQ==}`,
			desired: `stringData: {password: b, user: b}`, want: `data: {password: YQ==, user: Yg==}`},
		{name: "create-only fills in a missing one", frame: inSecret, opts: password, observed: nothing, desired: `stringData: {password: b}`, want: `data: {password: Yg==}`},
		{name: "create-only still drops it", frame: inSecret, opts: password, last: `data: {password: YQ==}`, desired: nothing, want: nothing},
		{name: "own spares defaults and ignored items", frame: inPod, last: noRecord,
			opts:     rules(merge.Rule{Path: containers, Own: true}, merge.Rule{Path: containers + "[name=mesh]", Ignore: true}),
			observed: `containers: [{name: a, tty: true, imagePullPolicy: Always, resources: {}}, {name: mesh}, {name: debug}]`, desired: `containers: [{name: a}]`,
			want: `containers: [{name: a, imagePullPolicy: Always, resources: {}}, {name: mesh}]`},
		{name: "own reaches where desired says nothing", frame: inCustom, opts: rules(merge.Rule{Path: "spec.a.b", Own: true}), observed: `a: {b: [1], c: 1}`, desired: `d: 1`, want: `a: {c: 1}, d: 1`},
		{name: "own spares the record", frame: `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, %s}}`, opts: rules(merge.Rule{Path: "metadata.annotations", Own: true}),
			observed: `annotations: {a: b}`, desired: nothing, want: nothing},
		{name: "release", frame: inCustom, opts: rules(merge.Rule{Path: "spec.size", Release: true}), last: `size: 1`, desired: nothing},
		{name: "whole", frame: inCustom, opts: rules(merge.Rule{Path: "spec.tls", Whole: true}), last: `tls: {a: 1}`, observed: `tls: {a: 1, mode: m}`, desired: nothing, want: nothing},
		{name: "quantity", frame: inCustom, opts: rules(merge.Rule{Path: "spec.size", Quantity: true}), observed: `size: 1Ki`, desired: `size: 1024`},
		{name: "keys", frame: inCustom, opts: rules(merge.Rule{Path: "spec.items", Keys: []string{"ref.to"}, Unordered: true}), last: noRecord,
			observed: `items: [{ref: {to: b}, v: 1, w: 1}, {ref: {to: a}}]`, desired: `items: [{ref: {to: a}}, {ref: {to: b}, v: 2}]`, want: `items: [{ref: {to: b}, v: 2, w: 1}, {ref: {to: a}}]`},
		{name: "set", frame: inCustom, opts: rules(merge.Rule{Path: "spec.tags", Set: true}), last: `tags: [a, b]`, observed: `tags: [z, b, a]`, desired: `tags: [a, c]`, want: `tags: [z, a, c]`},
		{name: "one of", frame: inCustom, opts: rules(merge.Rule{Path: "spec", OneOf: []string{"s3", "gcs"}}), observed: `s3: {}`, desired: `gcs: {}`, want: `gcs: {}`},
		{name: "switch", frame: inCustom, opts: rules(merge.Rule{Path: "spec", Switch: "mode", Cases: map[string][]string{"canary": {"Canary"}}}),
			observed: `mode: Canary, canary: {a: 1}`, desired: `mode: Plain`, want: `mode: Plain`},
		{name: "mirror", frame: inCustom, opts: rules(merge.Rule{Path: "spec", Mirrors: map[string]string{"old": "new"}}), observed: `old: a, new: a`, desired: `new: b`, want: `new: b`},
		{name: "grant", frame: inCustom, opts: rules(merge.Rule{Path: "spec", Grants: map[string][]string{"role": {"users", "mode"}}, Defaults: map[string]any{"mode": "read"}}),
			observed: `role: r, users: [u], mode: read`, desired: `role: r`, want: `role: r, mode: read`},
	})
}

func TestRulesForOneObject(t *testing.T) {
	m := newMerger(merge.Options{})
	desired := read(fmt.Sprintf(inConfigMap, `data: {a.b: x, c: x}`))
	ignoring := must(m.With(merge.Rule{Path: `data["a.b"]`, Ignore: true}))
	if data := plan(t, ignoring, nil, desired).Object().Object["data"].(object); len(data) != 1 {
		t.Errorf("with the rule, got %v", data)
	}
	if data := plan(t, m, nil, desired).Object().Object["data"].(object); len(data) != 2 {
		t.Errorf("without the rule, got %v", data)
	}
}

func TestBadRules(t *testing.T) {
	for want, rule := range map[string]merge.Rule{
		`at "..b"`:         {Path: "a..b", Ignore: true},
		`at "[name=a"`:     {Path: "a[name=a", Ignore: true},
		`at "[\"a]"`:       {Path: `["a]`, Ignore: true},
		"positions change": {Path: "a[0]", Ignore: true},
		"no Path":          {Own: true},
		"both Own":         {Path: "a", Own: true, Ignore: true},
		"Switch and Cases": {Switch: "a"},
	} {
		if _, err := merge.New(annotation, *rules(rule)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", rule, err, want)
		}
	}
	m := newMerger(*rules(merge.Rule{Kind: schema.GroupKind{Group: "apps", Kind: "Deployment"}, Path: "spec.replica", Ignore: true}))
	if _, err := merge.Plan(m, nil, read(fmt.Sprintf(inDeployment, ""))); err == nil || !strings.Contains(err.Error(), `no field "replica"`) {
		t.Errorf("a misspelt path: got %v", err)
	}
}
