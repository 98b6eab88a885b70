package audit_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

func decode(documents ...string) (objects []runtime.Object) {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.Join(documents, "\n---\n")))
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			panic(fmt.Sprint(err, documents))
		}
		objects = append(objects, object)
	}
}

// typed converts the built-in kinds to what a client returns: structs without a TypeMeta.
func typed(t *testing.T, objects []runtime.Object) []runtime.Object {
	objects = slices.Clone(objects)
	for i, object := range objects {
		if out, err := scheme.Scheme.New(object.GetObjectKind().GroupVersionKind()); err == nil {
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.(*unstructured.Unstructured).Object, out); err != nil {
				t.Fatal(err)
			}
			out.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
			objects[i] = out
		}
	}
	return objects
}

// run audits objects, and checks what must hold of any audit.
func run(t *testing.T, objects []runtime.Object, opts audit.Options) []audit.Finding {
	t.Helper()
	before, _ := json.Marshal(objects)
	findings, err := audit.Run(objects, opts)
	if err != nil {
		t.Fatal(err)
	}
	if after, _ := json.Marshal(objects); string(before) != string(after) {
		t.Error("the input was changed")
	}
	others := typed(t, objects)
	slices.Reverse(others)
	again, err := audit.Run(others, opts)
	if diff := cmp.Diff(findings, again); diff != "" || err != nil {
		t.Errorf("typed and reversed: %v\n%s", err, diff)
	}

	for _, f := range findings {
		if f.Consequence == "" || f.Fix == "" || f.Message == "" || strings.Contains(f.Message, "{") ||
			f.Severity > audit.Info && f.Selector == "" && f.Rule != audit.HPAAmbiguous {
			t.Errorf("incomplete finding %+v", f)
		}
	}
	// Each object, checked against the rest, gets exactly the findings that name it.
	for i, object := range objects {
		u := object.(*unstructured.Unstructured)
		want := slices.DeleteFunc(slices.Clone(findings), func(f audit.Finding) bool {
			return !slices.ContainsFunc(f.Objects, func(r audit.Ref) bool {
				return r.Kind == u.GetKind() && r.Name == u.GetName() && (r.Namespace == u.GetNamespace() || u.GetNamespace() == "")
			})
		})
		got, err := audit.Check(object, slices.Delete(slices.Clone(objects), i, i+1), opts)
		if !slices.Equal(summary(got), summary(want)) || err != nil {
			t.Errorf("Check(%s %s) = %q, %v; want %q", u.GetKind(), u.GetName(), summary(got), err, summary(want))
		}
	}
	return findings
}

// summary returns "severity rule names..." for each finding.
func summary(findings []audit.Finding) (lines []string) {
	for _, f := range findings {
		line := f.Severity.String() + " " + string(f.Rule)
		for _, ref := range f.Objects {
			line += " " + ref.Name
		}
		lines = append(lines, line)
	}
	return lines
}

func readFile(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// The cases are model-written, most after the public bug report that index.json names.
func TestCases(t *testing.T) {
	var cases []struct {
		ID, Expect, Why string
		Objects         []string
	}
	if err := json.Unmarshal([]byte(readFile(t, "index.json")), &cases); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.ID, func(t *testing.T) {
			objects := decode(readFile(t, c.ID+".yaml"))
			var named []string
			for _, f := range run(t, objects, audit.Options{}) {
				for _, ref := range f.Objects {
					if f.Severity > audit.Info {
						named = append(named, ref.Kind+"/"+ref.Name)
					}
				}
			}
			unnamed := slices.ContainsFunc(c.Objects, func(o string) bool { return !slices.Contains(named, o) })
			if c.Expect == "finding" && unnamed || c.Expect != "finding" && len(named) > 0 {
				t.Errorf("findings name %q; want %s for %q. %s", named, c.Expect, c.Objects, c.Why)
			}

			for _, object := range objects {
				object.(*unstructured.Unstructured).SetAnnotations(map[string]string{audit.IgnoreAnnotation: "*"})
			}
			if findings := run(t, objects, audit.Options{}); len(findings) > 0 {
				t.Errorf("not silenced: %q", summary(findings))
			}
		})
	}
}

func TestFindingInFull(t *testing.T) {
	findings := run(t, decode(readFile(t, "service-selects-hook-job.yaml")), audit.Options{})
	data, err := json.Marshal(findings)
	var back []audit.Finding
	if err := errors.Join(err, json.Unmarshal(data, &back)); err != nil {
		t.Fatal(err)
	}
	want := []audit.Finding{{
		Rule: "service-selects-job", Severity: audit.Error, Selector: "app=store", Labels: map[string]string{"app": "store"},
		Objects:     []audit.Ref{{Kind: "Service", Namespace: "demo", Name: "store"}, {Group: "batch", Kind: "Job", Namespace: "demo", Name: "store-seed"}},
		Message:     "The selector of Service store also matches the pods of Job store-seed, which run once.",
		Consequence: "While such a pod runs it is an endpoint, and its share of the connections fails.",
		Fix:         "Narrow the Service's selector, or take the label off the pods that run once. The label role=server tells them apart.",
	}}
	if diff := cmp.Diff(want, back); diff != "" {
		t.Error(diff)
	}
}

func TestMalformedObjects(t *testing.T) {
	for document, want := range map[string]string{
		`{apiVersion: apps/v1, kind: deployment}`:           "it is Deployment",
		`{apiVersion: v1, kind: PodDisruptionBudget}`:       `in the API group "policy"`,
		`{apiVersion: apps/v1, kind: Deployment.}`:          "not the name of a kind",
		`{apiVersion: argoproj.io/v1alpha1, kind: rollout}`: "it is Rollout",
		`{kind: Service}`:                                          "needs a kind and an apiVersion",
		`{apiVersion: v1, kind: Service}`:                          `Service "": metadata.name: missing`,
		object("Service", "s", "selector: [a]"):                    `Service "s": spec.selector: want a map of strings, got a list`,
		object("Service", "s", "selector: {v: 1}"):                 "spec.selector.v: want a string, got 1; put it in quotes",
		object("Service", "s", "selector: {a: b c}"):               `spec.selector.a: invalid label value "b c"`,
		job("j", "app: 'x '"):                                      `spec.template.metadata.labels.app: invalid label value "x "`,
		pod("p", "'a b': x"):                                       `metadata.labels: invalid label key "a b"`,
		meta(job("j", "app: x"), "namespace: Default"):             `metadata.namespace: invalid namespace "Default"`,
		object("Service", "s", "ports: [{port: 80}, {port: 1.5}]"): "spec.ports[1].port: want a 32-bit integer, got 1.5",
		object("Deployment", "d", "template: 3"):                   "spec.template: want an object, got 3",
		object("PodDisruptionBudget", "b", "selector: {app: web}"): "labels go under matchLabels",
		object("PodDisruptionBudget", "b", "selector: {matchExpressions: [{key: a, operator: Gt}]}"): `"Gt" is not a valid label selector operator`,
		`{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap}, {}]}`:               "items[1]: not a Kubernetes object",
	} {
		findings, err := audit.Run(decode(document, deployment("a", "app: x"), deployment("b", "app: x")), audit.Options{})
		if err == nil || !strings.Contains(err.Error(), want) || len(findings) != 1 {
			t.Errorf("%s: got %v and %d findings, want %q and 1", document, err, len(findings), want)
		}
	}
	for _, input := range []runtime.Object{
		nil, (*corev1.Pod)(nil), (*runtime.Unknown)(nil), &unstructured.Unstructured{}, &runtime.Unknown{Raw: []byte("{")}, &pool{},
		&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: "p"}},
	} {
		if _, err := audit.Run([]runtime.Object{input}, audit.Options{}); err == nil {
			t.Errorf("%#v was accepted", input)
		}
	}
}

// Any field of any scenario may be missing or have any type.
func TestDamagedObjectsDoNotPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	junk := []any{nil, "", "web", int64(-1), 1e40, true, []any{nil}, []any{map[string]any{}}, map[string]any{}}
	var damage func(value any) any
	damage = func(value any) any {
		if random.IntN(25) == 0 {
			return runtime.DeepCopyJSONValue(junk[random.IntN(len(junk))])
		}
		switch value := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				value[key] = damage(value[key])
			}
		case []any:
			for i := range value {
				value[i] = damage(value[i])
			}
		}
		return value
	}
	var refused, findings int
	all := scenarios()
	for range 3000 {
		objects := decode(slices.Concat(all[random.IntN(len(all))].objects, all[random.IntN(len(all))].objects)...)
		for _, object := range objects {
			damage(object.(*unstructured.Unstructured).Object)
		}
		found, err := audit.Run(objects, audit.Options{})
		if findings += len(found); err != nil {
			refused++
		}
	}
	if refused < 300 || findings < 300 {
		t.Errorf("only %d inputs were refused and %d findings made", refused, findings)
	}
}

func TestLists(t *testing.T) {
	pair := decode(deployment("a", "app: x"), deployment("b", "app: x"))
	structs := typed(t, pair)
	raw := func(object runtime.Object) runtime.RawExtension {
		data, _ := json.Marshal(object)
		return runtime.RawExtension{Raw: data}
	}
	bare := strings.NewReplacer("apiVersion: apps/v1, kind: Deployment, ", "")
	for name, list := range map[string]runtime.Object{
		"typed":        &appsv1.DeploymentList{Items: []appsv1.Deployment{*structs[0].(*appsv1.Deployment), *structs[1].(*appsv1.Deployment)}},
		"unstructured": &unstructured.UnstructuredList{Items: []unstructured.Unstructured{*pair[0].(*unstructured.Unstructured), *pair[1].(*unstructured.Unstructured)}},
		"raw":          &corev1.List{Items: []runtime.RawExtension{raw(pair[0]), raw(pair[1])}},
		"as the server writes it": decode("{apiVersion: apps/v1, kind: DeploymentList, items: [" +
			bare.Replace(deployment("a", "app: x")+", "+deployment("b", "app: x")) + "]}")[0],
	} {
		findings, err := audit.Run([]runtime.Object{list}, audit.Options{})
		if got := summary(findings); err != nil || !slices.Equal(got, []string{"warning workload-overlap a b"}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAuditorFollowsChanges(t *testing.T) {
	auditor, _ := audit.New(audit.Options{})
	expect := func(why string, findings []audit.Finding, err error, want ...string) {
		t.Helper()
		if got := summary(findings); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", why, got, err, want)
		}
	}
	err := auditor.Add(decode(deployment("web", "app: web"), budget("guard", "app: web"), deployment("a", "app: x"), deployment("b", "app: x"))...)
	expect("added", auditor.Findings(), err, "warning workload-overlap a b")

	findings, err := auditor.Check(decode(deployment("web", "app: web"))[0])
	expect("an update does not overlap its old self, and is not blamed for others", findings, err)
	findings, err = auditor.Check(decode(deployment("web", "app: site"))[0])
	expect("an update is blamed for what it leaves behind", findings, err, "info matches-nothing guard")
	findings, err = auditor.Check(decode(edit(job("", "app: web"), "name: ,", "generateName: seed-,"))[0])
	expect("no name yet", findings, err, "error budget-unscalable guard seed-", "warning workload-overlap web seed-")
	expect("Check adds nothing", auditor.Findings(), nil, "warning workload-overlap a b")

	err = auditor.Delete(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "b"}})
	expect("deleted", auditor.Findings(), err)

	err = errors.Join(auditor.AddFrom("dev.yaml", decode(deployment("a", "app: x"))...), auditor.AddFrom("prod.yaml", decode(deployment("a", "app: z"))...))
	expect("defined twice", auditor.Findings(), err, "info duplicate-object a")

	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			mine := decode(deployment(fmt.Sprint("w", i), "app: web"))[0]
			for range 50 {
				findings, err := auditor.Check(mine)
				if err := errors.Join(err, auditor.Add(mine), auditor.Delete(mine)); err != nil || len(findings) != 1 {
					t.Errorf("concurrently: %q, %v", summary(findings), err)
				}
			}
		})
	}
	group.Wait()
}

func TestHandler(t *testing.T) {
	auditor, _ := audit.New(audit.Options{})
	var errs []error
	handler := auditor.Handler(func(err error) { errs = append(errs, err) })
	objects := decode(deployment("a", "app: x"), deployment("b", "app: x"), deployment("b", "app: 'x x'"))
	a, b, malformed := objects[0], objects[1], objects[2]
	handler.OnAdd(a, true)
	for _, step := range []struct {
		why            string
		do             func()
		findings, errs int
	}{
		{"added", func() { handler.OnAdd(b, false) }, 1, 0},
		{"a malformed update leaves no stale copy", func() { handler.OnUpdate(b, malformed) }, 0, 1},
		{"repaired", func() { handler.OnUpdate(malformed, b) }, 1, 1},
		{"a missed deletion", func() { handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: b}) }, 0, 1},
	} {
		step.do()
		if findings := auditor.Findings(); len(findings) != step.findings || len(errs) != step.errs {
			t.Errorf("%s: %q, %v", step.why, summary(findings), errs)
		}
	}
}

func TestDefaultNamespace(t *testing.T) {
	objects := decode(deployment("a", "app: x"), meta(deployment("b", "app: x"), "namespace: shop"))
	if apart, together := run(t, objects, audit.Options{}), run(t, objects, audit.Options{Namespace: "shop"}); len(apart) != 0 || len(together) != 1 {
		t.Errorf("got %q and %q", summary(apart), summary(together))
	}
}

// A mistake that many objects share is one finding, which takes linear time to make.
func TestSharedMistakeIsOneFinding(t *testing.T) {
	const n = 500
	var documents []string
	for i := range n {
		name := fmt.Sprint("shop-", i)
		release := "app.kubernetes.io/instance: " + name
		documents = append(documents, workload("Deployment", name, "app: shop", "app: shop, "+release), hpa(name, name),
			meta(service(name, "app: shop", "8080"), "labels: {app: shop, "+release+"}"), budget(name, "app: shop"), monitor(name, "app: shop", "port: web"))
	}
	findings, err := audit.Run(decode(documents...), audit.Options{})
	var rules []string
	for _, f := range findings {
		if rules = append(rules, string(f.Rule)); len(f.Objects) < n {
			t.Errorf("%s names only %d objects", f.Rule, len(f.Objects))
		}
	}
	want := []string{"budget-overlap", "hpa-ambiguous", "workload-overlap", "hpa-foreign-pods", "spans-releases", "monitor-double-scrape"}
	if err != nil || !slices.Equal(rules, want) {
		t.Errorf("got %q, %v", rules, err)
	}
}

func TestFindingsGrowWithTheInput(t *testing.T) {
	const n = 200
	var documents []string
	for i := range n {
		name := fmt.Sprint("w", i)
		documents = append(documents, deployment(name, "tier: all, app: "+name), budget(name, "app: "+name), budget("broad-"+name, "tier: all"))
	}
	findings, err := audit.Run(decode(documents...), audit.Options{})
	named, mentions := map[audit.Ref]bool{}, 0
	for _, f := range findings {
		for _, ref := range f.Objects {
			if mentions++; f.Rule == audit.BudgetOverlap {
				named[ref] = true
			}
		}
	}
	if err != nil || len(named) != 3*n || mentions > 10*n {
		t.Errorf("%d objects are named, %d times in all; %v", len(named), mentions, err)
	}
}

// pool is a typed custom resource.
type pool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              poolSpec `json:"spec"`
}

type poolSpec struct {
	Template corev1.PodTemplateSpec `json:"template"`
}

func (p *pool) DeepCopyObject() runtime.Object {
	return &pool{p.TypeMeta, *p.DeepCopy(), poolSpec{*p.Spec.Template.DeepCopy()}}
}

func TestCustomKinds(t *testing.T) {
	opts := audit.Options{Kinds: []audit.Kind{{
		Group: "example.test", Kind: "Fleet", Template: "spec.unit", Selector: "spec.pick", Replicas: "spec.size",
		GeneratedLabels: []string{"example.test/revision"}, NoScale: true,
	}}}
	fleet := func(spec string) string {
		return object("Fleet", "fleet", spec+", unit: {metadata: {labels: {app: web, kind: fleet}}}")
	}
	other := deployment("other", "app: web, kind: other")
	for _, c := range []scenario{
		{"LabelSelector", list(fleet("pick: {matchLabels: {app: web}}"), other), list("warning workload-overlap fleet other")},
		{"map", list(fleet("pick: {app: web}"), other), list("warning workload-overlap fleet other")},
		{"string", list(fleet("pick: app=web"), other), list("warning workload-overlap fleet other")},
		{"selector not published yet", list(fleet(`pick: ""`), other), nil},
		{"scaled to zero", list(fleet("size: 0, pick: app=web"), other), list("info workload-overlap fleet other")},
		{"no scale", list(fleet("size: 1"), budget("b", "app: web")), list("warning budget-unscalable b fleet")},
		{"generated label", list(fleet("size: 1"), service("fleet", "app: web, example.test/revision: r7", "80")), list("info matches-nothing fleet")},
		{"its own pod", list(fleet("pick: app=web"), under(pod("p", "app: web"), "Fleet", "fleet", "")), nil},
	} {
		if got := summary(run(t, decode(c.objects...), opts)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.why, got, c.want)
		}
	}

	for _, bad := range []audit.Kind{
		{Group: "Example.test", Kind: "K", Template: "spec"}, {Group: "example.test", Kind: "K.", Template: "spec"},
		{}, {Group: "example.test/v1", Kind: "K", Template: "spec"}, {Group: "example.test", Kind: "K"},
		{Group: "example.test", Kind: "K", Template: ".spec.template"}, {Group: "example.test", Kind: "K", OwnLabels: map[string]string{"a b": ""}},
	} {
		if _, err := audit.New(audit.Options{Kinds: []audit.Kind{bad}}); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}
