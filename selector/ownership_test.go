package selector_test

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

// object returns a labelled object whose UID is its name, under controller unless that is nil.
func object(name string, controller *metav1.ObjectMeta) *metav1.ObjectMeta {
	o := &metav1.ObjectMeta{Namespace: "demo", Name: name, UID: types.UID(name), Labels: map[string]string{"app": "web"}}
	if controller != nil {
		o.OwnerReferences = []metav1.OwnerReference{{Name: controller.Name, UID: controller.UID, Controller: new(true)}}
	}
	return o
}

func with(o *metav1.ObjectMeta, change func(*metav1.ObjectMeta)) *metav1.ObjectMeta {
	o = o.DeepCopy()
	change(o)
	return o
}

func describe(m selector.Matches[*metav1.ObjectMeta]) (text string) {
	for range m.Owned {
		text += "owned;"
	}
	for range m.Orphans {
		text += "orphan;"
	}
	for _, f := range m.Foreign {
		text += "foreign " + f.Owner.Name + ";"
	}
	for _, u := range m.Unknown {
		text += "unknown " + u.Missing.Name + ";"
	}
	return text
}

func TestResolve(t *testing.T) {
	earlier := func(o *metav1.ObjectMeta) { o.UID += "-earlier" }
	target, other := object("target", object("operator", nil)), object("other", nil)
	cache := map[string]*metav1.ObjectMeta{}
	for _, o := range []*metav1.ObjectMeta{
		target, other, object("mine", target), object("deep", object("mine", nil)), object("theirs", other),
		object("stray", object("gone", nil)), object("inherited", with(target, earlier)),
		object("yin", object("yang", nil)), object("yang", object("yin", nil)), object("self", object("self", nil)),
	} {
		cache[o.Name] = o
	}
	for _, c := range []struct {
		why  string
		pod  *metav1.ObjectMeta
		want string
	}{
		{"direct", object("pod", target), "owned;"},
		{"through one link", object("pod", cache["mine"]), "owned;"},
		{"through two links", object("pod", cache["deep"]), "owned;"},
		{"names the topmost owner", object("pod", cache["theirs"]), "foreign other;"},
		{"no references", object("pod", nil), "orphan;"},
		{"an owner is not a controller", with(object("pod", target), func(o *metav1.ObjectMeta) { o.OwnerReferences[0].Controller = nil }), "orphan;"},
		{"first link missing", object("pod", object("gone", nil)), "unknown gone;"},
		{"second link missing", object("pod", cache["stray"]), "unknown gone;"},
		{"a link's name is reused by the target's", object("pod", with(cache["mine"], earlier)), "unknown mine;"},
		{"a link's name is reused by another's", object("pod", with(cache["theirs"], earlier)), "unknown theirs;"},
		{"the target's name is reused", object("pod", cache["inherited"]), "foreign target;"},
		{"cycle", object("pod", cache["yin"]), "foreign yang;"},
		{"own controller", object("pod", cache["self"]), "foreign self;"},
		{"reference without a UID", object("pod", &metav1.ObjectMeta{Name: "target"}), "unknown target;"},
		{"other namespace", with(object("pod", target), func(o *metav1.ObjectMeta) { o.Namespace = "far" }), ""},
		{"not selected", with(object("pod", target), func(o *metav1.ObjectMeta) { o.Labels = nil }), ""},
	} {
		asked := map[string]int{}
		matches := selector.Resolve(target, parse("app=web"), []*metav1.ObjectMeta{c.pod, nil, c.pod},
			func(_ string, ref metav1.OwnerReference) (metav1.Object, error) {
				if asked[ref.Name]++; asked[ref.Name] > 1 {
					t.Errorf("%s: %s was looked up twice", c.why, ref.Name)
				}
				return cache[ref.Name], nil
			})
		if got := describe(matches); got != c.want+c.want {
			t.Errorf("%s: got %q, want %q twice", c.why, got, c.want)
		}
	}
}

func TestResolveWithoutACache(t *testing.T) {
	target, everything := object("target", nil), labels.Everything()
	pods := []*metav1.ObjectMeta{object("a", target), object("b", object("other", nil))}
	if got := describe(selector.Resolve(target, everything, pods, selector.Direct)); got != "owned;foreign other;" {
		t.Errorf("Direct: %s", got)
	}
	if got := describe(selector.Resolve(target, everything, pods, nil)); got != "owned;unknown other;" {
		t.Errorf("nil: %s", got)
	}
	unsaved := &metav1.ObjectMeta{Name: "unsaved"}
	if got := describe(selector.Resolve(unsaved, everything, append(pods[:1:1], object("c", unsaved)), selector.Direct)); got != "unknown target;unknown unsaved;" {
		t.Errorf("a target without a UID: %s", got)
	}
	failure := errors.New("not synced")
	matches := selector.Resolve(target, everything, pods, func(string, metav1.OwnerReference) (metav1.Object, error) { return nil, failure })
	if len(matches.Unknown) != 1 || !errors.Is(matches.Unknown[0].Err, failure) {
		t.Errorf("a failing lookup: %+v", matches)
	}
}

func TestResolveALongChain(t *testing.T) {
	cache := map[string]*metav1.ObjectMeta{}
	chain := []*metav1.ObjectMeta{object("target", nil)}
	for i := range 20000 {
		chain = append(chain, object(fmt.Sprint(i), chain[i]))
		cache[fmt.Sprint(i)] = chain[i+1]
	}
	lookups := 0
	matches := selector.Resolve(chain[0], labels.Everything(), chain[1:], func(_ string, ref metav1.OwnerReference) (metav1.Object, error) {
		lookups++
		return cache[ref.Name], nil
	})
	if len(matches.Owned) != 20000 || lookups != 19999 {
		t.Errorf("%d owned after %d lookups", len(matches.Owned), lookups)
	}
}
