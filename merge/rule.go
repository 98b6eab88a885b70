package merge

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// Rule says how the value at one path merges. Set Path, and any of the fields below it.
// Rules add to what is known of a kind; where two disagree, the later one holds.
type Rule struct {
	// Kind limits the rule to one kind. The zero value means every kind that has Path.
	// A custom Go type whose group is not known is matched by the kind's name alone.
	Kind schema.GroupKind

	// Path is written as in a [Change]:
	//
	//	spec.replicas
	//	spec.template.spec.containers[*].resources
	//	spec.template.spec.containers[name=app].image
	//	metadata.annotations["example.com/owner"]
	//
	// The empty path is the object itself.
	Path string

	// Ignore leaves the value alone, whatever desired says, even in a create.
	Ignore bool
	// CreateOnly writes the value where it is missing, and never changes it.
	CreateOnly bool
	// Own removes all that desired does not hold, whoever set it, except known defaults and ignored paths.
	Own bool
	// Release leaves the value as it is when desired stops setting it.
	Release bool
	// Whole removes a map with all that it holds, not just our entries, when desired stops setting it.
	Whole bool
	// Sensitive treats the value as a Secret's: it is masked, and stays out of the record.
	Sensitive bool
	// Quantity compares the value as a resource quantity.
	Quantity bool

	// Keys are the fields that identify a list's items. "ref.name" reaches into an item.
	Keys []string
	// Unique is a second field that no two items may share.
	Unique string
	// Set lets several writers share a list of scalars, in any order.
	Set bool
	// Ordered keeps our items in desired's order. With Unordered, another order is no change.
	Ordered, Unordered bool

	// OneOf names fields of a map that exclude each other.
	OneOf []string
	// Switch names a field of a map whose value decides which others are allowed. Cases gives, for each of those
	// paths within the map, the values that allow it.
	Switch string
	Cases  map[string][]string
	// Mirrors gives, for each field of a map that the server fills from a sibling, that sibling.
	Mirrors map[string]string
	// Grants gives, for a field of a map, the fields that are as under Own once desired sets it.
	Grants map[string][]string
	// Defaults gives the values that the server fills into a map's fields.
	Defaults map[string]any

	// The rest serves built-in types alone.
	flags     shape.Flags
	secretive bool // a field that the type lacks is sensitive, as a misspelt one may be
	essential string
	cedes     map[string]string
	fold      *shape.Mirror
	defaultIf *shape.DefaultIf
}

// either is an entry of [Rule.Defaults] where the server picks among several values.
type either []any

// applyTo returns t with the rule added.
func (r *Rule) applyTo(t *shape.Type) (*shape.Type, error) {
	path, err := shape.Parse(r.Path)
	if err != nil {
		return nil, err
	}
	if t, err = t.Edit(path, r.change); err != nil {
		return nil, fmt.Errorf("path %q: %w", r.Path, err)
	}
	return t, nil
}

// check finds the faults that show without a schema.
func (r *Rule) check() error {
	switch {
	case r.Kind.Kind == "" && r.Kind.Group != "":
		return fmt.Errorf("group %q has no kind", r.Kind.Group)
	case r.Ordered && r.Unordered:
		return errors.New("both Ordered and Unordered")
	case r.Own && (r.Ignore || r.CreateOnly || r.Release):
		return errors.New("both Own and one of Ignore, CreateOnly and Release")
	case (r.Switch == "") != (len(r.Cases) == 0):
		return errors.New("only one of Switch and Cases")
	case r.Path == "" && (r.Ignore || r.CreateOnly || r.Own || r.Release || r.Sensitive || r.Quantity):
		return errors.New("no Path")
	}
	_, err := r.applyTo(shape.Unknown)
	return err
}

func (r *Rule) change(t *shape.Type) error {
	t.Flags |= r.flags | flagIf(r.Ignore, shape.Ignore) | flagIf(r.CreateOnly, shape.CreateOnly) |
		flagIf(r.Own, shape.Own) | flagIf(r.Release, shape.Release) | flagIf(r.Whole, shape.Whole)
	if r.Sensitive {
		t.MarkSensitive()
	}
	if r.secretive {
		t.Elem = t.Item().Clone()
		t.Elem.MarkSensitive()
	}
	if r.Quantity {
		t.Kind = shape.Quantity
	}
	t.Fold, t.DefaultIf = cmp.Or(r.fold, t.Fold), cmp.Or(r.defaultIf, t.DefaultIf)
	r.changeList(t)
	return errors.Join(r.changeAlternatives(t), r.changeDefaults(t))
}

func flagIf(set bool, flag shape.Flags) shape.Flags {
	if set {
		return flag
	}
	return 0
}

func (r *Rule) changeList(t *shape.Type) {
	t.Essential = cmp.Or(r.essential, t.Essential)
	if r.Unique != "" {
		t.Unique = strings.Split(r.Unique, ".")
	}
	if len(r.Keys) > 0 {
		t.Keys, t.Flags = shape.SplitKeys(r.Keys), t.Flags&^shape.Exclusive
	}
	if r.Set {
		t.Flags = t.Flags&^shape.Exclusive | shape.Set
	}
	if r.Ordered {
		t.Order = shape.Ordered
	} else if r.Unordered || r.Set {
		t.Order = shape.Unordered
	}
}

func (r *Rule) changeAlternatives(t *shape.Type) error {
	if r.OneOf != nil {
		t.OneOf = append(slices.Clip(t.OneOf), slices.Clone(r.OneOf))
	}
	for _, text := range slices.Sorted(maps.Keys(r.Cases)) {
		path, err := shape.Parse(text)
		if err != nil {
			return err
		}
		if path == nil || slices.ContainsFunc(path, func(s shape.Step) bool { return !s.IsField() && !s.Every }) {
			return fmt.Errorf("case %q: want fields and [*]", text)
		}
		t.Conditions = append(slices.Clip(t.Conditions), shape.Condition{Path: path, Field: r.Switch, Values: slices.Clone(r.Cases[text])})
	}
	for _, field := range slices.Sorted(maps.Keys(r.Mirrors)) {
		t.Mirrors = append(slices.Clip(t.Mirrors), shape.Mirror{Field: field, Source: r.Mirrors[field]})
	}
	for _, field := range slices.Sorted(maps.Keys(r.Grants)) {
		t.Grants = append(slices.Clip(t.Grants), shape.Grant{When: field, Owns: slices.Clone(r.Grants[field]), Cedes: r.cedes[field]})
	}
	return nil
}

func (r *Rule) changeDefaults(t *shape.Type) error {
	if len(r.Defaults) == 0 {
		return nil
	}
	fields := make(map[string]*shape.Type, len(t.Fields))
	maps.Copy(fields, t.Fields)
	for name, value := range r.Defaults {
		if t.Has(shape.Builtin) && t.Kind == shape.Struct && fields[name] == nil {
			return fmt.Errorf("there is no field %q", name)
		}
		values, ok := value.(either)
		if !ok {
			values = either{value}
		}
		fields[name] = t.Field(name).Clone()
		fields[name].Defaults = values
	}
	t.Fields = fields
	return nil
}
