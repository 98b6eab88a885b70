package apply_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/apply"
)

// What depends on a server is tested on a real one, in test/apply.

type (
	objects = []apply.Object
	content = map[string]any
)

func onFake(opts apply.Options) (*apply.Applier, *dynamicfake.FakeDynamicClient) {
	fake := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
	return must(apply.New(apply.ForDynamic(fake, nil), "example.com/applied", opts)), fake
}

func stored(t *testing.T, fake *dynamicfake.FakeDynamicClient) objects {
	return apply.Items(must(fake.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).List(t.Context(), metav1.ListOptions{})))
}

func wantSync(t *testing.T, a *apply.Applier, parent apply.Object, observed objects, want string, desired ...apply.Object) apply.Report {
	t.Helper()
	report, _ := a.Sync(t.Context(), parent, observed, desired)
	if report.String() != want {
		t.Fatalf("got %s, want %s\n%s", report, want, report.Diff())
	}
	return report
}

func TestOnTheDynamicFake(t *testing.T) {
	for strategy, changed := range map[apply.Strategy]string{apply.InPlace: "1 updated, 1 deleted", apply.Recreate: "1 recreated, 1 deleted"} {
		a, fake := onFake(apply.Options{Policy: apply.Policy{Strategy: strategy}})
		wantSync(t, a.DryRun(), shop(), nil, "2 created", configMap("a", "1"), configMap("b", "1"))
		wantSync(t, a, shop(), stored(t, fake), "2 created", configMap("a", "1"), configMap("b", "1"))
		wantSync(t, a, shop(), nil, "1 unchanged", configMap("a", "1"))
		before := stored(t, fake)
		wantSync(t, a.DryRun(), shop(), before, changed, configMap("a", "2"))
		if diff := cmp.Diff(len(before), len(stored(t, fake))); diff != "" {
			t.Errorf("a dry run deleted:\n%s", diff)
		}
		wantSync(t, a, shop(), stored(t, fake), changed, configMap("a", "2"))
		observed := stored(t, fake)
		fake.ClearActions()
		report := wantSync(t, a, shop(), observed, "1 unchanged", configMap("a", "2"))
		if got := report.Results[0].Object().(*corev1.ConfigMap).Data["level"]; got != "2" || len(fake.Actions()) > 0 || report.Unfinished() != nil {
			t.Errorf("got level %s, actions %v and unfinished %v", got, fake.Actions(), report.Unfinished())
		}
	}
}

func TestEmptyUIDsDoNotMakeEveryParentTheOwner(t *testing.T) {
	a, fake := onFake(apply.Options{})
	one, other := shop(), shop()
	one.SetUID("")
	other.SetUID("")
	other.SetName("other")
	far := configMap("far", "1")
	far.Namespace = "far"
	wantSync(t, a, one, nil, "2 created", configMap("near", "1"), far)
	wantSync(t, a, other, stored(t, fake), "no children")
	wantSync(t, a, other, stored(t, fake), "2 failed", configMap("near", "1"), far)
	wantSync(t, a, one, stored(t, fake), "2 deleted")
}

func TestUnfinished(t *testing.T) {
	a, fake := onFake(apply.Options{Policy: apply.Policy{Strategy: apply.OnDelete}})
	wantSync(t, a, shop(), nil, "3 created", configMap("same", "1"), configMap("lazy", "1"), configMap("old", "1"))
	report := wantSync(t, a, shop(), stored(t, fake), "2 skipped, 1 failed, 1 unchanged", configMap("same", "1"), configMap("lazy", "2"), configMap("", "1"))
	var reasons []apply.Reason
	for _, result := range report.Unfinished() {
		reasons = append(reasons, result.Reason)
	}
	if diff := cmp.Diff([]apply.Reason{apply.ReasonOnDelete, apply.ReasonError, apply.ReasonWritesPending}, reasons); diff != "" {
		t.Error(diff)
	}
}

func TestGoLiteralsInMetadata(t *testing.T) {
	for _, metadata := range []any{
		map[string]string{"name": "a", "namespace": "far"},
		content{"name": "a", "namespace": "far", "labels": map[string]string{"app": "web"}},
		content{"name": "a", "ownerReferences": []content{{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "2"}}},
	} {
		a, fake := onFake(apply.Options{})
		desired := &unstructured.Unstructured{Object: content{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": map[string]string{"a": "b"}}}
		before := fmt.Sprint(metadata)
		wantSync(t, a, shop(), nil, "1 created", desired)
		wantSync(t, a, shop(), stored(t, fake), "1 unchanged", desired)
		child := stored(t, fake)[0]
		if strings.Contains(before, "web") && child.GetLabels()["app"] != "web" || strings.Contains(before, "Pod") && len(child.GetOwnerReferences()) != 2 {
			t.Errorf("%s became %v", before, child)
		}
		if after := fmt.Sprint(desired.Object["metadata"]); after != before {
			t.Errorf("desired's metadata became %s", after)
		}
	}
}

type unregistered struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

func (u *unregistered) DeepCopyObject() runtime.Object {
	return &unregistered{u.TypeMeta, *u.DeepCopy()}
}

func TestBadInput(t *testing.T) {
	literal := func(c content) apply.Object {
		c["apiVersion"], c["kind"] = "v1", "ConfigMap"
		return &unstructured.Unstructured{Object: c}
	}
	cyclic := content{"name": "a"}
	cyclic["labels"] = []any{cyclic}
	taken := configMap("a", "1")
	taken.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Name: "p", UID: "2", Controller: new(true)}}
	for want, desired := range map[string]objects{
		"a desired object is nil":        {nil, (*corev1.ConfigMap)(nil)},
		"desired has no name":            {&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "a-"}}, literal(content{})},
		"lacks its apiVersion or kind":   {&unstructured.Unstructured{}},
		"add the type to Options.Scheme": {&unregistered{ObjectMeta: metav1.ObjectMeta{Name: "a"}}},
		"metadata: json":                 {literal(content{"metadata": cyclic}), literal(content{"metadata": "a"})},
		"metadata.labels.n":              {literal(content{"metadata": content{"name": "a", "namespace": "far", "labels": content{"n": 1}}})},
		"data: got a list":               {literal(content{"metadata": content{"name": "a"}, "data": []any{"x"}})},
		"already names a controller":     {taken},
		"shop/ok: it is desired twice":   {configMap("ok", "2")},
	} {
		for _, bad := range desired {
			a, fake := onFake(apply.Options{})
			wantSync(t, a, shop(), nil, "1 created", configMap("old", "1"))
			report := wantSync(t, a, shop(), append(stored(t, fake), nil), "1 created, 1 skipped, 1 failed", configMap("ok", "1"), bad)
			if err := report.Results[1].Err; !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}

	a, _ := onFake(apply.Options{})
	for want, call := range map[string]func() (any, error){
		"the parent is nil":          func() (any, error) { return a.Sync(t.Context(), nil, nil, nil) },
		"the parent: the kind":       func() (any, error) { return a.Sync(t.Context(), &unregistered{}, nil, nil) },
		"observed is another object": func() (any, error) { return a.Apply(t.Context(), shop(), configMap("b", ""), configMap("a", "")) },
		"no namespace":               func() (any, error) { return a.Apply(t.Context(), nil, nil, configMap("a", "")) },
		"does not come from New":     func() (any, error) { return new(apply.Applier).Apply(t.Context(), nil, nil, nil) },
		"the config is nil":          func() (any, error) { return apply.ForConfig(nil) },
		"the client is nil":          func() (any, error) { return apply.New(apply.ForDynamic(nil, nil), "a", apply.Options{}) },
		"CustomResourceDefinition":   func() (any, error) { return nil, a.UseCRD(configMap("a", "")) },
	} {
		if _, err := call(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBadOptions(t *testing.T) {
	client := apply.ForDynamic(dynamicfake.NewSimpleDynamicClient(scheme.Scheme), nil)
	for want, opts := range map[string]apply.Options{
		"Concurrency is -1":       {Concurrency: -1},
		"no strategy 9":           {Policy: apply.Policy{Strategy: 9}},
		`Job: there is no propag`: {Kinds: map[schema.GroupKind]apply.Policy{{Kind: "Job"}: {Propagation: "orphan"}}},
		"rule 0":                  {Merge: merge.Options{Rules: []merge.Rule{{Ignore: true}}}},
	} {
		if _, err := apply.New(client, "example.com/applied", opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestRulesForOneObject(t *testing.T) {
	a, fake := onFake(apply.Options{Override: func(o apply.Object, policy apply.Policy) apply.Policy {
		if o.GetName() == "seed" {
			policy.Rules = []merge.Rule{{Path: "data.level", CreateOnly: true}}
		}
		return policy
	}})
	wantSync(t, a, shop(), nil, "2 created", configMap("seed", "1"), configMap("other", "1"))
	report := must(a.Sync(t.Context(), shop(), stored(t, fake), objects{configMap("seed", "2"), configMap("other", "2")}))
	if report.Results[0].Wrote() || !report.Results[1].Wrote() {
		t.Error(report.Diff())
	}
}

func TestErrorOfAnyClientIsRedacted(t *testing.T) {
	a, fake := onFake(apply.Options{})
	cause := errors.New("cause")
	fake.PrependReactor("create", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, fmt.Errorf("sending hunter2\x1b[2J: %w", cause)
	})
	result, err := a.Apply(t.Context(), shop(), nil, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Data: map[string][]byte{"k": []byte("hunter2")}})
	if !errors.Is(err, cause) || strings.Contains(err.Error(), "hunter2") || strings.Contains(result.String(), "\x1b") {
		t.Errorf("got %q and %q", err, result)
	}
}

func TestCancelledPassWritesNothing(t *testing.T) {
	a, fake := onFake(apply.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := a.Sync(ctx, shop(), nil, objects{configMap("a", "1")}); !errors.Is(err, context.Canceled) || len(fake.Actions()) > 0 {
		t.Errorf("got %v after %v", err, fake.Actions())
	}
}

func TestParentsShareAnApplier(t *testing.T) {
	a, _ := onFake(apply.Options{})
	var parents sync.WaitGroup
	for i := range 8 {
		parents.Go(func() {
			parent := shop()
			parent.SetNamespace(fmt.Sprint("shop-", i))
			var observed objects
			for _, value := range []string{"1", "2", "3"} {
				report, err := a.Sync(t.Context(), parent, observed, objects{configMap("a", value), configMap("b", value), configMap("c", value)})
				observed = nil
				for _, result := range report.Results {
					if observed = append(observed, result.Object()); !result.Wrote() {
						t.Errorf("got %v, %v", result, err)
					}
				}
			}
		})
	}
	parents.Wait()
}
