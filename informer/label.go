package informer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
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
		if l.key == "" || isNil(obj) {
			continue
		}
		stamped := map[string]string{}
		maps.Copy(stamped, obj.GetLabels())
		stamped[l.key] = l.value
		obj.SetLabels(stamped)
	}
}

// StampTemplate sets the label on the pod template at a path in an unstructured object, such as "spec", "template".
// It fails if there is no template there, or its labels are not strings.
func (l Label) StampTemplate(obj *unstructured.Unstructured, path ...string) error {
	if obj == nil || len(path) == 0 {
		return errors.New("stamping a template needs an object and a path")
	}
	where := strings.Join(path, ".")
	value, _, err := unstructured.NestedFieldNoCopy(obj.Object, path...)
	template, ok := value.(map[string]any)
	if err != nil || !ok || template == nil {
		return fmt.Errorf("%s %q has no template at %s", obj.GetKind(), obj.GetName(), where)
	}
	// YAML with an empty "metadata:" or "labels:" decodes to null.
	metadata, ok := template["metadata"].(map[string]any)
	if !ok && template["metadata"] != nil {
		return fmt.Errorf("%s.metadata is a %T, not an object", where, template["metadata"])
	}
	stamped := &unstructured.Unstructured{Object: map[string]any{}}
	if metadata != nil {
		stamped.Object["metadata"] = maps.Clone(metadata)
	}
	if metadata["labels"] != nil {
		if _, _, err := unstructured.NestedNullCoercingStringMap(obj.Object, slices.Concat(path, []string{"metadata", "labels"})...); err != nil {
			return err
		}
	}
	l.Stamp(stamped)
	maps.Copy(template, stamped.Object)
	return nil
}

// on reports whether obj has the label.
func (l Label) on(obj metav1.Object) bool {
	value, ok := labelsOf(obj).Lookup(l.key)
	return ok && value == l.value
}
