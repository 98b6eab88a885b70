package selector

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// A Lookup returns the object that ref names, usually from a cache. The namespace is that of the dependent, which a
// lookup of a cluster-scoped kind ignores. It need not compare UIDs. For an object or kind that it lacks, it returns
// an error or nil.
type Lookup func(namespace string, ref metav1.OwnerReference) (metav1.Object, error)

// Direct is the [Lookup] for a target that controls its objects itself, as a StatefulSet does and a Deployment does
// not. It reads nothing, and makes every other controller foreign.
func Direct(namespace string, ref metav1.OwnerReference) (metav1.Object, error) {
	return &metav1.ObjectMeta{Namespace: namespace, Name: ref.Name, UID: ref.UID}, nil
}

// Matches holds the objects that a selector matches, by whom they belong to. Each is in one list, in the order given.
type Matches[T metav1.Object] struct {
	// Owned objects have the target in their chain of controllers.
	Owned []T
	// Foreign objects have a chain of controllers that is known not to include the target.
	Foreign []Foreign[T]
	// Orphans have no controller.
	Orphans []T
	// Unknown objects have a chain that could not be followed to its end. They may be the target's, so a count of
	// Owned is only a lower bound while there are any. Try again when the cache has caught up.
	Unknown []Unknown[T]
}

// Foreign is an object that belongs to another.
type Foreign[T metav1.Object] struct {
	Object T
	// Owner is the topmost controller: the Deployment, not its ReplicaSet. In a cycle it is the last before a repeat.
	Owner metav1.OwnerReference
}

// Unknown is an object whose owner could not be told.
type Unknown[T metav1.Object] struct {
	Object T
	// Missing is the link that could not be followed, and Err the reason, which wraps the lookup's error if any.
	Missing metav1.OwnerReference
	Err     error
}

// Resolve sorts the objects that s matches by their relation to target, following controller references by UID.
// Objects outside the namespace of a namespaced target are left out. Names never prove ownership: what belonged to an
// earlier object of the target's name is not the target's, and an empty UID equals no other.
//
// Each controller is looked up at most once, and never the target. A nil lookup finds nothing. Resolve changes no
// object, and the result shares them.
func Resolve[T metav1.Object](target metav1.Object, s labels.Selector, objects []T, lookup Lookup) Matches[T] {
	var matches Matches[T]
	if s == nil || typednil.Is(target) {
		return matches
	}
	r := resolver{target: target.GetUID(), lookup: lookup, verdicts: map[link]*verdict{}}
	for _, object := range objects {
		if typednil.Is(object) || !inScope(target, object) || !s.Matches(labels.Set(object.GetLabels())) {
			continue
		}
		ref := metav1.GetControllerOfNoCopy(object)
		if ref == nil {
			matches.Orphans = append(matches.Orphans, object)
			continue
		}
		switch v := r.follow(object.GetNamespace(), ref); {
		case v == nil:
			matches.Owned = append(matches.Owned, object)
		case v.err != nil:
			matches.Unknown = append(matches.Unknown, Unknown[T]{object, *v.ref.DeepCopy(), v.err})
		default:
			matches.Foreign = append(matches.Foreign, Foreign[T]{object, *v.ref.DeepCopy()})
		}
	}
	return matches
}

// Items returns pointers to the items of a list, such as a PodList's, for [Resolve] and [Claimer.Claim].
func Items[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

type resolver struct {
	target   types.UID
	lookup   Lookup
	verdicts map[link]*verdict
}

type link struct {
	namespace, name string
	uid             types.UID
}

// A verdict is where a chain ended short of the target: at its top, or with err at a missing link.
type verdict struct {
	ref *metav1.OwnerReference
	err error
}

// follow walks up from ref. It returns nil if it meets the target.
func (r *resolver) follow(namespace string, ref *metav1.OwnerReference) *verdict {
	var path []link
	var end, pending *verdict
	for ref.UID == "" || ref.UID != r.target {
		at := link{namespace, ref.Name, ref.UID}
		if known, ok := r.verdicts[at]; ok {
			end = known // In a cycle this is pending.
			break
		}
		if pending == nil {
			pending = &verdict{}
		}
		pending.ref, r.verdicts[at] = ref, pending
		path = append(path, at)
		if ref, pending.err = r.controllerOf(namespace, ref); ref == nil {
			end = pending
			break
		}
	}
	for _, at := range path {
		r.verdicts[at] = end
	}
	return end
}

// controllerOf returns the controller of the object that ref names, or nil at the top of a chain.
func (r *resolver) controllerOf(namespace string, ref *metav1.OwnerReference) (*metav1.OwnerReference, error) {
	var owner metav1.Object
	var err error
	if r.lookup != nil {
		owner, err = r.lookup(namespace, *ref.DeepCopy())
	}
	switch {
	case err != nil:
	case ref.UID == "" || r.target == "":
		err = errors.New("the reference or the target has no UID")
	case typednil.Is(owner):
		err = errors.New("not found")
	case owner.GetUID() == ref.UID:
		return metav1.GetControllerOfNoCopy(owner), nil
	case owner.GetUID() == r.target:
		return nil, nil // A namesake of the target never existed beside it, so cannot be its dependent.
	default:
		// The owner is gone or the cache is behind. Either way, this object says nothing about it.
		err = fmt.Errorf("found UID %q, not %q", owner.GetUID(), ref.UID)
	}
	return nil, fmt.Errorf("looking up %s %q: %w", ref.Kind, ref.Name, err)
}

func inScope(owner, object metav1.Object) bool {
	namespace := owner.GetNamespace()
	return namespace == "" || namespace == object.GetNamespace()
}
