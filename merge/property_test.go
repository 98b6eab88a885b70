package merge_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// generator draws from few values, so that duplicates and near misses are common.
type generator struct{ *rand.Rand }

func (g generator) pick(values ...any) any { return values[g.IntN(len(values))] }

func (g generator) list(item func() any) any {
	items := []any{}
	for range g.IntN(5) {
		items = append(items, item())
	}
	return items
}

// some returns the fields less a random third of those that are not named in keep.
func (g generator) some(fields object, keep ...string) object {
	for _, key := range sortedKeys(fields) {
		if g.IntN(3) == 0 && !slices.Contains(keep, key) {
			delete(fields, key)
		}
	}
	return fields
}

func sortedKeys(m object) []string {
	var keys []string
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

func (g generator) word() any { return g.pick("a", "b", "c", "a value that is recorded as a checksum") }

func (g generator) pod() object {
	container := func() any {
		return g.some(object{
			"name": g.word(), "image": g.word(), "args": g.list(g.word), "tty": true,
			"env": g.list(func() any {
				return g.pick(object{"name": g.word()}, object{"name": g.word(), "value": g.word()}, object{"name": g.word(), "valueFrom": object{"fieldRef": object{"fieldPath": g.word()}}})
			}),
			"ports": g.list(func() any {
				return g.some(object{"containerPort": g.pick(int64(1), int64(2)), "name": g.word(), "protocol": "UDP"}, "containerPort")
			}),
			"volumeMounts": g.list(func() any {
				return g.some(object{"name": g.word(), "mountPath": g.word(), "subPath": g.word()}, "name", "mountPath")
			}),
			"livenessProbe": g.pick(object{"exec": object{"command": []any{g.word()}}}, object{"tcpSocket": object{"port": g.word()}, "periodSeconds": int64(3)}),
			"resources":     object{"limits": g.some(object{"cpu": g.pick("1", "2"), "memory": "1Gi"})},
		}, "name", "image")
	}
	return g.some(object{
		"containers":  g.list(container),
		"tolerations": g.list(func() any { return g.some(object{"key": g.word(), "value": g.word(), "effect": "NoSchedule"}) }),
		"hostAliases": g.list(func() any { return object{"ip": g.word(), "hostnames": []any{g.word()}} }),
		"hostname":    g.word(),
	}, "containers", "hostname")
}

func (g generator) anything(depth int) any {
	entries := func() any {
		return g.some(object{"name": g.word(), "port": g.pick(int64(1), int64(2), false), "x": g.anything(depth - 1), "z": g.anything(depth - 1)})
	}
	switch n := g.IntN(5); {
	case depth == 0 || n == 0:
		return g.word()
	case n == 1:
		return g.list(g.word)
	case n == 2:
		return entries()
	default:
		return g.list(entries)
	}
}

func (g generator) object(frame string) *unstructured.Unstructured {
	u := read(fmt.Sprintf(frame, ""))
	switch frame {
	case inPod:
		u.Object["spec"] = object{"template": object{"spec": g.pod()}}
	case inCustom:
		u.Object["spec"] = object{"x": g.anything(3), "worker": g.pod()}
	case inPolicy:
		peers := func() any {
			return g.some(object{"podSelector": g.some(object{"matchLabels": object{"a": g.word()}}), "namespaceSelector": object{}})
		}
		ports := func() any { return g.some(object{"port": g.word(), "protocol": "UDP"}) }
		u.Object["spec"] = object{"ingress": g.list(func() any { return g.some(object{"from": g.list(peers), "ports": g.list(ports)}) })}
	}
	return u
}

// canonical returns a value as text in which order and empty lists do not show.
func canonical(value any, ordered bool) string {
	var parts []string
	switch value := value.(type) {
	case object:
		for _, key := range sortedKeys(value) {
			if text := canonical(value[key], ordered); text != "[]" && (text != "{}" || key != "resources" && key != "limits") {
				parts = append(parts, key+":"+text)
			}
		}
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, canonical(item, ordered))
		}
		if !ordered {
			slices.Sort(parts)
		}
		return "[" + strings.Join(parts, ",") + "]"
	default:
		return fmt.Sprint(value)
	}
}

var seeds = flag.Uint64("seeds", 600, "how many seeds each property is tried with")

func forSeeds(t *testing.T, frames []string, f func(t *testing.T, g generator, frame string)) {
	for seed := range *seeds {
		ok := t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f(t, generator{rand.New(rand.NewPCG(seed, 0))}, frames[int(seed)%len(frames)])
		})
		if !ok {
			return
		}
	}
}

// With any three objects, a second merge changes nothing, inputs are untouched, the patch makes the object, and typed
// objects give the same.
func TestPropertiesOfAnyMerge(t *testing.T) {
	forSeeds(t, []string{inPod, inCustom, inPolicy}, func(t *testing.T, g generator, frame string) {
		m, desired := newMerger(merge.Options{}), g.object(frame)
		observed := g.object(frame)
		if g.IntN(4) > 0 {
			observed = recorded(m, observed.Object, g.object(frame).Object)
		}
		result := plan(t, m, observed, desired)
		checkTyped(t, m, observed, desired, result)
		merged := result.Object().Object
		if diff := cmp.Diff(merged, must(merge.Merge(merged, desired.Object, desired.Object))); diff != "" {
			t.Errorf("Merge changes what Plan made:\n%s", diff)
		}
		if got, want := canonical(result.Object().Object["spec"], false), canonical(desired.Object["spec"], false); frame == inPolicy && got != want {
			t.Errorf("a grant holds more or less than desired:\n%s\n%s", got, want)
		}
	})
}

// While nobody else writes, the object is desired and nothing more, whatever came before.
func TestSoleWriterLeavesNothingBehind(t *testing.T) {
	forSeeds(t, []string{inPod, inCustom}, func(t *testing.T, g generator, frame string) {
		m := newMerger(merge.Options{})
		var live *unstructured.Unstructured
		for range 3 {
			desired := g.object(frame)
			live = plan(t, m, live, desired).Object()
			if diff := cmp.Diff(canonical(desired.Object["spec"], false), canonical(live.Object["spec"], false)); diff != "" {
				t.Fatalf("(-desired +live):\n%s", diff)
			}
		}
	})
}

func TestForeignFieldsSurvive(t *testing.T) {
	forSeeds(t, []string{inPod}, func(t *testing.T, g generator, frame string) {
		m, last, desired := newMerger(merge.Options{}), g.object(frame), g.object(frame)
		podOf := func(u *unstructured.Unstructured) object {
			return u.Object["spec"].(object)["template"].(object)["spec"].(object)
		}
		insert := func(in object, key string, item object) {
			list, _ := in[key].([]any)
			in[key] = slices.Insert(list, g.IntN(len(list)+1), any(item))
		}
		// Others add to a container that is in both.
		insert(podOf(last), "containers", object{"name": "main", "image": "old", "env": g.list(func() any { return object{"name": g.word()} })})
		insert(podOf(desired), "containers", object{"name": "main", "image": "new", "env": g.list(func() any { return object{"name": g.word()} })})
		live := plan(t, m, nil, last).Object()
		for _, c := range podOf(live)["containers"].([]any) {
			if c := c.(object); c["name"] == "main" {
				c["workingDir"] = "FOREIGN"
				insert(c, "env", object{"name": "FOREIGN"})
			}
		}
		insert(podOf(live), "containers", object{"name": "FOREIGN", "image": g.word()})
		insert(podOf(live), "tolerations", object{"key": "FOREIGN", "effect": "NoSchedule"})
		insert(podOf(live), "hostAliases", object{"ip": g.word(), "hostnames": []any{"FOREIGN"}})
		live.SetLabels(map[string]string{"a": "FOREIGN"})
		if got := canonical(plan(t, m, live, desired).Object().Object, true); strings.Count(got, "FOREIGN") != 6 {
			t.Errorf("got %s", got)
		}
	})
}

// Long lists take another way through the pairing than short ones.
func TestLongLists(t *testing.T) {
	for name, item := range map[string]func(i int) object{
		"distinct keys": func(i int) object { return object{"name": fmt.Sprint(i), "a": int64(i), "b": int64(-i), "v": "old"} },
		"one key":       func(i int) object { return object{"name": "x", "a": int64(i), "b": int64(-i), "v": "old"} },
		"no key":        func(i int) object { return object{"a": int64(i), "b": int64(-i), "v": "old"} },
	} {
		t.Run(name, func(t *testing.T) {
			var last, observed, desired, want []any
			for i := range 300 {
				withDefault := item(i)
				withDefault["foreign"] = int64(i)
				last, observed = append(last, item(i)), append(observed, withDefault)
			}
			for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(300)[:250] {
				d, w := item(i), item(i)
				if w["foreign"] = int64(i); i%2 == 0 {
					d["v"], w["v"] = "new", "new"
				}
				desired, want = append(desired, d), append(want, w)
			}
			in := func(items []any) object { return object{"metadata": object{}, "spec": object{"items": items}} }
			checkMerge(t, nil, in(observed), in(last), in(desired), in(want))
		})
	}
}
