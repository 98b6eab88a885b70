package informer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

func unfiltered() *Filter { return &Filter{Labels: labels.Everything(), Fields: fields.Everything()} }

// fakeSource is the store for a fake client's watch. A fake gives objects no versions and applies no selector to a
// watch, so there is one unfiltered watch for a namespace, its events are numbered here, and so are the filters
// applied.
type fakeSource struct{ *source }

// tick returns the version of the next event.
func (s fakeSource) tick() version {
	n, _ := strconv.ParseUint(string(s.position), 10, 64) // Zero at first.
	s.position = version(strconv.FormatUint(n+1, 10))
	return s.position
}

func (s fakeSource) Add(item any) error { return s.Update(item) }

func (s fakeSource) Update(item any) (err error) {
	obj := item.(Object)
	s.locked(func(u *union) {
		name, at := cache.MetaObjectToName(obj), s.tick()
		if matchLocally(u.filters, obj) != nil {
			if obj, err = u.prepare(obj); err == nil {
				u.observe(obj, at, s.source)
			}
		} else if e := u.entry(name); e != nil {
			u.raise(name, &doubt{at: at, last: e.object, current: obj})
		}
	})
	return err
}

func (s fakeSource) Delete(item any) error {
	s.locked(func(u *union) {
		name := cache.MetaObjectToName(item.(Object))
		if e := u.entry(name); e != nil {
			u.unlist(name, &doubt{last: e.object}, s.tick(), nil)
		}
	})
	return nil
}

func (s fakeSource) Replace(items []any, _ string) error {
	s.union.noteGap()
	present := sets.New[cache.ObjectName]()
	for _, item := range items {
		present.Insert(cache.MetaObjectToName(item.(Object)))
		if err := s.Update(item); err != nil {
			return err
		}
	}
	s.locked(func(u *union) {
		for name := range u.entriesIn(s.namespace) {
			if !present.Has(name) {
				u.unlist(name, nil, s.tick(), nil)
			}
		}
		if s.listed == "" {
			s.listed = s.tick()
		}
	})
	return nil
}

func (fakeSource) Bookmark(string) error { return nil }

// matchLocally returns a filter that obj matches, or nil. It takes a field's name for its path in the object, which
// is what the server does for nearly all fields.
func matchLocally(filters []*Filter, obj Object) *Filter {
	i := slices.IndexFunc(filters, func(f *Filter) bool {
		if admitted := f.admits(obj); !admitted || f.Fields.Empty() {
			return admitted
		}
		content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // API objects convert.
		values := fields.Set{}
		for _, r := range f.Fields.Requirements() {
			if value, found, _ := unstructured.NestedFieldNoCopy(content, strings.Split(r.Field, ".")...); found {
				values[r.Field] = fmt.Sprint(value)
			} else if r.Value == "false" { // A false boolean is left out of an object.
				values[r.Field] = r.Value
			}
		}
		return f.Fields.Matches(values)
	})
	if i < 0 {
		return nil
	}
	return filters[i]
}
