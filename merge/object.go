package merge

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/kind"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// agree reports whether two names are the same, where both are known.
func agree(a, b string) bool { return a == b || a == "" || b == "" }

func commonKind(observed, desired kind.Kind) (kind.Kind, error) {
	if !agree(observed.Name, desired.Name) {
		return kind.Kind{}, fmt.Errorf("kind: observed has %q and desired %q", observed.Name, desired.Name)
	}
	if !agree(observed.APIVersion, desired.APIVersion) {
		return kind.Kind{}, fmt.Errorf("apiVersion: observed has %q and desired %q", observed.APIVersion, desired.APIVersion)
	}
	return kind.Kind{APIVersion: cmp.Or(desired.APIVersion, observed.APIVersion), Name: cmp.Or(desired.Name, observed.Name)}, nil
}

// kindOf returns the kind that both objects have. Observed may be nil.
func (m *Merger) kindOf(observed, desired runtime.Object) (kind.Kind, error) {
	var ko kind.Kind
	kd := kind.Of(desired, m.scheme)
	if observed != nil {
		ko = kind.Of(observed, m.scheme)
		if isTyped(observed) && isTyped(desired) && reflect.TypeOf(observed) != reflect.TypeOf(desired) {
			ko.Name, kd.Name = cmp.Or(ko.Name, kind.GoName(observed)), cmp.Or(kd.Name, kind.GoName(desired))
		}
	}
	k, err := commonKind(ko, kd)
	if k.Name == "" && isTyped(desired) {
		k.Name = kind.GoName(desired)
	}
	return k, err
}

func isTyped(object runtime.Object) bool {
	_, unstructured := object.(runtime.Unstructured)
	return !unstructured
}

// readObject returns an object's tree, which is a map.
func (w *walk) readObject(name string, object runtime.Object) *tree.Node {
	var n *tree.Node
	if u, ok := object.(runtime.Unstructured); ok {
		n = w.Read(name, u.UnstructuredContent())
	} else {
		n = w.Read(name, object)
	}
	if n.Kind != tree.Map {
		w.Fail(n, "a %T is not an object", object)
	}
	return n
}

// subjectOf returns the object that o and d both describe, and fails if they name different ones.
func (w *walk) subjectOf(k kind.Kind, o, d *tree.Node) subject {
	if o.Is(tree.Null) {
		o = nil
	}
	observed, desired := w.Get(o, "metadata"), w.Get(d, "metadata")
	field := func(name string) string {
		a, b := w.Get(observed, name), w.Get(desired, name)
		if name != "generateName" && !agree(a.Text(), b.Text()) {
			w.Fail(b, "is %q, but observed has %q", b.Text(), a.Text())
		}
		if o != nil {
			return a.Text()
		}
		return b.Text()
	}
	s := subject{kind: k.Name, namespace: field("namespace"), name: field("name"), generateName: field("generateName")}
	if k.IsBuiltin() {
		s.group, _, _ = strings.Cut(k.APIVersion, "/") // "v1" for the core group
	}
	return s
}

// build returns a new object of like's type that holds n. If old is not nil, it is like's tree and n derives from it.
func (w *walk) build(like runtime.Object, old, n *tree.Node) (runtime.Object, error) {
	if u, ok := like.(runtime.Unstructured); ok {
		object := u.NewEmptyInstance()
		object.SetUnstructuredContent(w.Export(n).(map[string]any))
		return object, nil
	}
	t := reflect.TypeOf(like)
	if t.Kind() != reflect.Pointer {
		return nil, fmt.Errorf("a %s is not a pointer", t)
	}
	target := reflect.New(t.Elem())
	if old != nil {
		copied := like.DeepCopyObject()
		if reflect.TypeOf(copied) != t || typednil.Is(copied) {
			return nil, fmt.Errorf("DeepCopyObject of a %s returns a %T", t, copied)
		}
		target.Elem().Set(reflect.ValueOf(copied).Elem())
	}
	w.Store(target.Elem(), old, n)
	return target.Interface().(runtime.Object), nil
}
