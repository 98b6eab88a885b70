package shape

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Edit returns t with change applied to a copy of each type that path leads to.
// It fails where t shows that path leads nowhere.
func (t *Type) Edit(path []Step, change func(*Type) error) (*Type, error) {
	t = t.Clone()
	if len(path) == 0 {
		return t, change(t)
	}
	descend := func(child **Type) (err error) {
		if *child, err = (*child).Edit(path[1:], change); err == nil && (*child).Has(Own|OwnsBelow) {
			t.Flags |= OwnsBelow
		}
		return err
	}
	switch step := path[0]; {
	case step.Index:
		return nil, errors.New("name an item by its fields, as in [name=app], since positions change")
	case step.IsField():
		return t, t.editField(step.Field, descend)
	case step.Every:
		return t, t.editEvery(descend)
	default:
		return t, t.editWhere(step.Match, descend)
	}
}

func (t *Type) editField(name string, descend func(**Type) error) error {
	if t.Fold != nil && name == t.Fold.Field {
		name = t.Fold.Source
	}
	if t.Kind != Any && t.Kind != Struct && t.Kind != Map {
		return fmt.Errorf("%s has no field %q", t.Kind, name)
	}
	// A custom resource may gain the field with its next schema.
	if t.Kind == Struct && t.Has(Builtin) && t.Fields[name] == nil {
		return fmt.Errorf("there is no field %q", name)
	}
	field := t.Field(name)
	err := descend(&field)
	t.SetField(name, field)
	return err
}

// SetField changes one field of a type that is not shared yet.
func (t *Type) SetField(name string, field *Type) {
	if t.Fields = maps.Clone(t.Fields); t.Fields == nil {
		t.Fields = map[string]*Type{}
	}
	t.Fields[name] = field
}

func (t *Type) editEvery(descend func(**Type) error) error {
	if t.Kind != Any && t.Kind != List && t.Kind != Map {
		return errors.New("[*] needs a list, or a map whose keys are data")
	}
	t.Elem, t.Where, t.Fields = t.Item(), slices.Clone(t.Where), maps.Clone(t.Fields)
	errs := []error{descend(&t.Elem)}
	for i := range t.Where {
		errs = append(errs, descend(&t.Where[i].Type))
	}
	for name, field := range t.Fields {
		errs = append(errs, descend(&field))
		t.Fields[name] = field
	}
	return errors.Join(errs...)
}

func (t *Type) editWhere(match []Match, descend func(**Type) error) error {
	if t.Kind != Any && t.Kind != List {
		return fmt.Errorf("%s has no items", t.Kind)
	}
	t.Where = slices.Clone(t.Where)
	i := slices.IndexFunc(t.Where, func(w Where) bool { return slices.Equal(w.Match, match) })
	if i < 0 {
		i, t.Where = len(t.Where), append(t.Where, Where{match, t.Item()})
	}
	return descend(&t.Where[i].Type)
}

// MarkSensitive flags a type that is not shared yet, and all below it.
func (t *Type) MarkSensitive() { markSensitive(t, map[*Type]*Type{}) }

func markSensitive(t *Type, copies map[*Type]*Type) {
	marked := func(child *Type) *Type {
		if copies[child] == nil {
			copies[child] = child.Clone()
			markSensitive(copies[child], copies)
		}
		return copies[child]
	}
	t.Flags |= Sensitive
	t.Elem, t.Where, t.Fields = marked(t.Item()), nil, maps.Clone(t.Fields)
	for name, field := range t.Fields {
		t.Fields[name] = marked(field)
	}
}
