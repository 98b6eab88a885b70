package apply

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ParentLabel holds the parent's UID on a child that cannot have an owner reference: one in another namespace, or a
// cluster-scoped child of a namespaced parent. The garbage collector does not see it, so delete such children from a
// finalizer, by a Sync with nothing desired.
const ParentLabel = "evenkeel-k8s.github.io/parent-uid"

// parentAnnotation names the parent beside [ParentLabel], as in "example.com/v1 Shop namespace/name".
const parentAnnotation = "evenkeel-k8s.github.io/parent"

// OwnerError refuses a change to an object that is not the parent's.
type OwnerError struct {
	// Owner and UID are those of its controller. They are zero if it has none; see [Policy.Adopt].
	Owner Ref
	UID   types.UID
}

func (e *OwnerError) Error() string {
	if *e == (OwnerError{}) {
		return "it exists and has no controller, and the policy does not adopt"
	}
	return fmt.Sprintf("it is controlled by %s (UID %q)", e.Owner, e.UID)
}

// ParentOf returns the object that controls child, by its controller reference or else by [ParentLabel]. Use it to
// map a child's events to its parent. A controller reference holds no namespace, so the child's is given.
func ParentOf(child metav1.Object) (parent Ref, ok bool) {
	o, ok := ownerOf(child)
	return o.Ref, ok
}

// owner is a parent, or the controller that an object names.
type owner struct {
	Ref
	uid    types.UID
	marked bool // it is named by ParentLabel
}

func ownerOf(object metav1.Object) (owner, bool) {
	if r := metav1.GetControllerOfNoCopy(object); r != nil {
		return owner{Ref: Ref{schema.FromAPIVersionAndKind(r.APIVersion, r.Kind), object.GetNamespace(), r.Name}, uid: r.UID}, true
	}
	uid, ok := object.GetLabels()[ParentLabel]
	if !ok {
		return owner{}, false
	}
	o := owner{uid: types.UID(uid), marked: true}
	if words := strings.SplitN(object.GetAnnotations()[parentAnnotation], " ", 3); len(words) == 3 {
		o.Kind = schema.FromAPIVersionAndKind(words[0], words[1])
		o.Namespace, o.Name, _ = strings.Cut(words[2], "/")
	}
	return o, true
}

// is reports whether the controller that an object names is this parent. On fake clients every UID is empty.
func (p *owner) is(o owner) bool { return p.uid == o.uid && (p.uid != "" || p.isNamed(o)) }

func (p *owner) isNamed(o owner) bool {
	return p.Name == o.Name && p.Kind.GroupKind() == o.Kind.GroupKind() && (p.Namespace == "" || p.Namespace == o.Namespace)
}

// controls reports whether object is this parent's child.
func (p *owner) controls(object metav1.Object) bool {
	o, ok := ownerOf(object)
	return ok && p.is(o)
}

// claim makes object, which comes from withOwnMetadata, this parent's child.
func (p *owner) claim(object Object) error {
	if r := metav1.GetControllerOfNoCopy(object); r != nil && !p.controls(object) {
		return fmt.Errorf("desired already names a controller, %s %q", r.Kind, r.Name)
	}
	if p.Namespace != "" && p.Namespace != object.GetNamespace() {
		p.mark(object)
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(r metav1.OwnerReference) bool {
		return r.UID == p.uid && r.Name == p.Name && r.Kind == p.Kind.Kind
	})
	apiVersion := p.Kind.GroupVersion().String()
	if u, ok := object.(*unstructured.Unstructured); ok && len(others) == 0 { // the setter is slow, being reflective
		u.Object["metadata"].(map[string]any)["ownerReferences"] = []any{map[string]any{
			"apiVersion": apiVersion, "kind": p.Kind.Kind, "name": p.Name, "uid": string(p.uid), "controller": true, "blockOwnerDeletion": true,
		}}
		return nil
	}
	object.SetOwnerReferences(append(others, metav1.OwnerReference{
		APIVersion: apiVersion, Kind: p.Kind.Kind, Name: p.Name, UID: p.uid, Controller: new(true), BlockOwnerDeletion: new(true),
	}))
	return nil
}

func (p *owner) mark(object Object) {
	name := fmt.Sprintf("%s %s %s/%s", p.Kind.GroupVersion(), p.Kind.Kind, p.Namespace, p.Name)
	u, ok := object.(*unstructured.Unstructured)
	if !ok {
		object.SetLabels(with(object.GetLabels(), ParentLabel, string(p.uid)))
		object.SetAnnotations(with(object.GetAnnotations(), parentAnnotation, name))
		return
	}
	// The getters would drop a map that holds a bad value, which the merge should report.
	metadata := u.Object["metadata"].(map[string]any)
	for field, entry := range map[string][2]string{"labels": {ParentLabel, string(p.uid)}, "annotations": {parentAnnotation, name}} {
		if entries, ok := metadata[field].(map[string]any); ok || metadata[field] == nil {
			metadata[field] = with(entries, entry[0], any(entry[1]))
		}
	}
}

// with returns a copy of m that has one more entry.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	more := make(map[K]V, len(m)+1)
	maps.Copy(more, m)
	more[key] = value
	return more
}

// checkOwner reports whether the object that exists may be changed, and whether that adopts it.
func (c *child) checkOwner() (adopting bool, err error) {
	o, controlled := ownerOf(c.current)
	parent := c.parent
	if parent == nil {
		if named, ok := ownerOf(c.desired); ok {
			parent = &named
		}
	}
	switch {
	case parent == nil && !controlled, parent != nil && controlled && parent.is(o):
		return false, nil
	case parent == nil:
	case c.policy.Adopt && (!controlled || o.marked && parent.isNamed(o)): // nothing else frees a dead namesake's children
		return true, nil
	}
	return false, &OwnerError{o.Ref, o.uid}
}
