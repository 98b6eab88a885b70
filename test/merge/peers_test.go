package merge_test

import (
	"encoding/json"
	"reflect"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	yaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/applyconfigurations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	typedv4 "sigs.k8s.io/structured-merge-diff/v4/typed"
	valuev4 "sigs.k8s.io/structured-merge-diff/v4/value"
	typedv6 "sigs.k8s.io/structured-merge-diff/v6/typed"
	valuev6 "sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// A task is one decision. The peers get what was last applied already decoded, and write no record.
type task struct {
	observed, last, desired client.Object
	sample                  *unstructured.Unstructured // tells the kind
}

// A contender prepares for a task. The function that it returns decides, and gives the new object or else nil.
type contender struct {
	name    string
	prepare func(task) func() any
}

var (
	withPlan = contender{"evenkeel", func(t task) func() any {
		m := newMerger(merge.Options{})
		return func() any {
			if result := must(merge.Plan(m, t.observed, t.desired)); result.Changed() {
				return result.Object()
			}
			return nil
		}
	}}

	withMerge = contender{"evenkeel", func(t task) func() any {
		observed, last, desired := contentOf(t.observed), contentOf(t.last), contentOf(t.desired)
		return func() any { return must(merge.Merge(observed, last, desired)) }
	}}

	threeWayPeers = []contender{{"strategicpatch", strategicPatch}, {"smd4", smd4}, {"smd6", smd6}}

	// DeepDerivative only compares, and cannot see a dropped field.
	withDeepDerivative = contender{"DeepDerivative", func(t task) func() any {
		// It stops at the first difference, and finds some that are none. Comparing desired with a copy times a whole pass.
		same := t.desired.DeepCopyObject()
		return func() any { return equality.Semantic.DeepDerivative(t.desired, same) }
	}}
)

func contentOf(object client.Object) content {
	if u, ok := object.(*unstructured.Unstructured); ok {
		return u.Object
	}
	return nil
}

func emptyLike(object client.Object) any {
	return reflect.New(reflect.TypeOf(object).Elem()).Interface()
}

// strategicPatch works as kubectl's client-side apply does, with a JSON merge patch for a custom resource.
func strategicPatch(t task) func() any {
	last := must(json.Marshal(t.last))
	meta := must(strategicpatch.NewPatchMetaFromStruct(asTyped.of(t.sample)))
	create := func(desired, observed []byte) ([]byte, error) {
		return strategicpatch.CreateThreeWayMergePatch(last, desired, observed, meta, true)
	}
	apply := func(observed, patch []byte) ([]byte, error) {
		return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(observed, patch, meta)
	}
	if t.sample.GroupVersionKind() == fleetKind {
		apply, create = jsonpatch.MergePatch, func(desired, observed []byte) ([]byte, error) {
			return jsonmergepatch.CreateThreeWayJSONMergePatch(last, desired, observed)
		}
	}
	return func() any {
		observed := must(json.Marshal(t.observed))
		patch := must(create(must(json.Marshal(t.desired)), observed))
		if t.last == t.desired { // a needless patch is not held against it
			return nil
		}
		merged := emptyLike(t.observed)
		check(json.Unmarshal(must(apply(observed, patch)), merged))
		return merged
	}
}

// builtinValue returns an object as structured-merge-diff sees it, with client-go's schema.
func builtinValue(u *unstructured.Unstructured) *typedv6.TypedValue {
	return must(applyconfigurations.NewTypeConverter(scheme).ObjectToTyped(u, typedv6.AllowDuplicates))
}

var smdSchema = sync.OnceValue(func() string {
	return string(must(yaml.Marshal(builtinValue(fixture("Deployment")).Schema()))) + fleetSchema
})

func smdTypeName(u *unstructured.Unstructured) string {
	if u.GroupVersionKind() == fleetKind {
		return fleetKind.Kind
	}
	return *builtinValue(u).TypeRef().NamedType
}

var (
	parserV4 = sync.OnceValue(func() *typedv4.Parser { return must(typedv4.NewParser(typedv4.YAMLObject(smdSchema()))) })
	parserV6 = sync.OnceValue(func() *typedv6.Parser { return must(typedv6.NewParser(typedv6.YAMLObject(smdSchema()))) })
)

func smd4(t task) func() any {
	parser := parserV4().Type(smdTypeName(t.sample))
	return smdMerge(t, valuev4.Equals, func(object client.Object) (*typedv4.TypedValue, error) {
		// Its own reflection cannot read today's Go types. For an unstructured object, this does nothing.
		return parser.FromUnstructured(must(runtime.DefaultUnstructuredConverter.ToUnstructured(object)))
	})
}

func smd6(t task) func() any {
	parser := parserV6().Type(smdTypeName(t.sample))
	return smdMerge(t, valuev6.Equals, func(object client.Object) (*typedv6.TypedValue, error) {
		if c := contentOf(object); c != nil {
			return parser.FromUnstructured(c)
		}
		return parser.FromStructured(object)
	})
}

// What the two versions of structured-merge-diff have in common.
type (
	smdValue[T, Set, Value any] interface {
		Merge(T) (T, error)
		ToFieldSet() (Set, error)
		RemoveItems(Set) T
		AsValue() Value
	}
	smdSet[Set any] interface {
		Difference(Set) Set
		Empty() bool
	}
)

// smdMerge merges desired into observed, and removes the fields that only the last one has.
func smdMerge[T smdValue[T, Set, Value], Set smdSet[Set], Value interface{ Unstructured() any }](
	t task, equal func(a, b Value) bool, parse func(client.Object) (T, error),
) func() any {
	last := must(parse(t.last))
	return func() any {
		observed, desired := must(parse(t.observed)), must(parse(t.desired))
		merged := must(observed.Merge(desired))
		if dropped := must(last.ToFieldSet()).Difference(must(desired.ToFieldSet())); !dropped.Empty() {
			merged = merged.RemoveItems(dropped)
		}
		if equal(observed.AsValue(), merged.AsValue()) || t.last == t.desired { // as in strategicPatch
			return nil
		}
		result := merged.AsValue().Unstructured().(content)
		if contentOf(t.observed) != nil {
			return &unstructured.Unstructured{Object: result}
		}
		object := emptyLike(t.observed)
		check(runtime.DefaultUnstructuredConverter.FromUnstructured(result, object))
		return object
	}
}
