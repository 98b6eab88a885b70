package informer

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// A Label is one that only a controller sets, and so can filter its cache by. Choose a key under a domain of your
// own: a well-known one such as app.kubernetes.io/managed-by is the users' to change.
//
// The zero Label stamps nothing and matches nothing.
type Label struct{ key, value string }

// NewLabel returns the label key=value, or an error if Kubernetes would refuse it.
func NewLabel(key, value string) (Label, error) {
	if _, err := labels.NewRequirement(key, selection.Equals, []string{value}); err != nil {
		return Label{}, fmt.Errorf("bad label: %w", err)
	}
	return Label{key, value}, nil
}

// MustLabel is [NewLabel] for constants. It panics on an error.
func MustLabel(key, value string) Label {
	l, err := NewLabel(key, value)
	if err != nil {
		panic(err)
	}
	return l
}

// String returns "key=value".
func (l Label) String() string { return l.key + "=" + l.value }

// Selector matches the objects that have the label.
func (l Label) Selector() labels.Selector {
	if l.key == "" {
		return labels.Nothing()
	}
	return labels.SelectorFromValidatedSet(labels.Set{l.key: l.value})
}

// Filters returns the filter for the label and, for a migration, one for each older selector.
func (l Label) Filters(older ...labels.Selector) []Filter {
	filters := []Filter{{Labels: l.Selector()}}
	for _, selector := range older {
		filters = append(filters, Filter{Labels: selector})
	}
	return filters
}

// Stamp sets the label on objects and pod templates, over whatever value they have:
//
//	label.Stamp(job, &job.Spec.Template)
//
// Each gets a new map of labels, so one that was taken from a cached parent, or is also a selector, stays as it is.
func (l Label) Stamp(objects ...metav1.Object) {
	for _, obj := range objects {
		if l.key == "" || typednil.Is(obj) {
			continue
		}
		if u, ok := obj.(*unstructured.Unstructured); ok { // Its getter would drop all labels if one is not a string.
			if stamped, err := l.stamped(u.Object); err == nil { // Otherwise the server refuses the object.
				u.Object = stamped
			}
			continue
		}
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{l.key: l.value}))
	}
}

// StampTemplate sets the label on the pod template at a path in an unstructured object, such as "spec", "template".
// It replaces the template by a copy, so one that was taken from a cached parent stays as it is. It fails if there is
// no template there.
func (l Label) StampTemplate(obj *unstructured.Unstructured, path ...string) error {
	if obj == nil || len(path) == 0 {
		return errors.New("stamping a template needs an object and a path")
	}
	where, last := strings.Join(path, "."), len(path)-1
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path[:last]...)
	holder, _ := value.(map[string]any)
	template, _ := holder[path[last]].(map[string]any)
	if template == nil {
		return fmt.Errorf("%s %q has no template at %s", obj.GetKind(), obj.GetName(), where)
	}
	stamped, err := l.stamped(template)
	if err != nil {
		return fmt.Errorf("%s %q: %s.%w", obj.GetKind(), obj.GetName(), where, err)
	}
	if l.key != "" {
		holder[path[last]] = stamped
	}
	return nil
}

// stamped returns a copy of an object or template that has the label. Only the maps on the way to it are new.
func (l Label) stamped(object map[string]any) (map[string]any, error) {
	result := map[string]any{}
	maps.Copy(result, object)
	at, path := result, []string{"metadata", "labels"}
	for i, field := range path {
		old, ok := at[field].(map[string]any)
		if set, typed := at[field].(map[string]string); typed { // As in an object built by hand.
			old, ok = map[string]any{}, true
			for key, value := range set {
				old[key] = value
			}
		}
		if !ok && at[field] != nil { // YAML with an empty "metadata:" or "labels:" decodes to null.
			return nil, fmt.Errorf("%s is a %T, not a map[string]any", strings.Join(path[:i+1], "."), at[field])
		}
		next := map[string]any{}
		maps.Copy(next, old)
		at[field] = next
		at = next
	}
	at[l.key] = l.value
	return result, nil
}

// on reports whether obj has the label.
func (l Label) on(obj metav1.Object) bool {
	value, ok := labelsOf(obj).Lookup(l.key)
	return ok && value == l.value
}
