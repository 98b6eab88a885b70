package informer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A Filter selects the objects that pass all of its parts. The server applies it. A list of filters is their union.
//
// A filter that restricts nothing, such as the zero value, is invalid: see [Everything].
type Filter struct {
	// Labels selects by label. Nil allows any labels; [labels.Nothing] allows no object, and makes no request.
	Labels labels.Selector
	// Fields selects by the fields that the server supports for the resource. Nil allows any.
	Fields fields.Selector
	// Namespaces are watched one by one, so a Role in each is enough. Nil means all; an empty list is invalid.
	Namespaces []string

	everything bool
}

// Everything asks for an unfiltered cache.
func Everything() []Filter { return []Filter{{everything: true}} }

// checkFilters returns private copies of filters, with no nil selector, and without those that match nothing.
func checkFilters(filters []Filter) ([]*Filter, error) {
	if len(filters) == 0 {
		return nil, errors.New("no filter: use informer.Everything() to cache all objects, or labels.Nothing() for none")
	}
	checked := make([]*Filter, 0, len(filters))
	for i, f := range filters {
		if f.Labels == nil {
			f.Labels = labels.Everything()
		}
		if f.Fields == nil {
			f.Fields = fields.Everything()
		}
		// Both kinds of "nothing" print as the empty string, which a server reads as "everything".
		if _, selectable := f.Labels.Requirements(); !selectable || !f.Fields.Empty() && f.Fields.String() == "" {
			continue
		}
		if err := f.check(); err != nil {
			return nil, fmt.Errorf("filter %d: %w", i, err)
		}
		f.Labels, f.Fields = f.Labels.DeepCopySelector(), f.Fields.DeepCopySelector()
		f.Namespaces = slices.Compact(slices.Sorted(slices.Values(f.Namespaces)))
		checked = append(checked, &f)
	}
	return checked, nil
}

func (f *Filter) check() error {
	if err := checkNamespaces(f.Namespaces); err != nil {
		return err
	}
	if !f.selects() && f.Namespaces == nil && !f.everything {
		return errors.New("it matches all objects: use informer.Everything() if that is meant")
	}
	// Selectors can be built from any text, and a comma in it would reach the server as another requirement.
	requirements, _ := f.Labels.Requirements()
	for _, r := range requirements {
		if _, err := labels.NewRequirement(r.Key(), r.Operator(), r.ValuesUnsorted()); err != nil {
			return fmt.Errorf("bad label selector %q: %w", f.Labels, err)
		}
	}
	for _, r := range f.Fields.Requirements() {
		if r.Field == "" || strings.ContainsAny(r.Field, `,=!\ `) {
			return fmt.Errorf("bad field selector %q: %q is not a field's path", f.Fields, r.Field)
		}
	}
	return nil
}

func checkNamespaces(namespaces []string) error {
	if namespaces != nil && len(namespaces) == 0 {
		return errors.New("the list of namespaces is empty: leave it nil for all namespaces")
	}
	for _, namespace := range namespaces {
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			return fmt.Errorf("bad namespace %q: %s", namespace, strings.Join(problems, "; "))
		}
	}
	return nil
}

// selects reports whether the filter has a selector.
func (f *Filter) selects() bool { return !f.Labels.Empty() || !f.Fields.Empty() }

// leavable reports whether an object can stop matching and still exist.
func (f *Filter) leavable() bool {
	return !f.Labels.Empty() || slices.ContainsFunc(f.Fields.Requirements(), func(r fields.Requirement) bool {
		return r.Field != nameField && r.Field != namespaceField
	})
}

// admits applies all of the filter but Fields, which only the server can.
func (f *Filter) admits(obj metav1.Object) bool {
	if _, listed := slices.BinarySearch(f.Namespaces, obj.GetNamespace()); f.Namespaces != nil && !listed {
		return false
	}
	return f.Labels.Empty() || f.Labels.Matches(labelsOf(obj))
}

// narrow adds the filter's selectors to a request.
func (f *Filter) narrow(opts metav1.ListOptions) metav1.ListOptions {
	opts.LabelSelector = f.Labels.String()
	opts.FieldSelector = and(opts.FieldSelector, f.Fields.String())
	return opts
}

const (
	nameField      = "metadata.name"
	namespaceField = "metadata.namespace"
)

// and joins two selectors, either of which may be empty.
func and(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "," + b
}

// namespacesOf returns the fewest namespaces that cover filters. They are [metav1.NamespaceAll] alone, or do not
// include it.
func namespacesOf(filters ...*Filter) []string {
	var namespaces []string
	for _, f := range filters {
		if f.Namespaces == nil {
			return []string{metav1.NamespaceAll}
		}
		namespaces = append(namespaces, f.Namespaces...)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// withoutNamespaces adapts filters to a cluster-scoped resource.
func withoutNamespaces(filters []*Filter) ([]*Filter, error) {
	adapted := make([]*Filter, len(filters))
	for i, f := range filters {
		if !f.selects() && !f.everything {
			return nil, errors.New("it is cluster-scoped, so a filter of namespaces alone would cache all of it: give it an entry in Options.Resources")
		}
		adapted[i] = &Filter{Labels: f.Labels, Fields: f.Fields, everything: f.everything}
	}
	return adapted, nil
}
