package audit

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// A syntax is a sort of text that the API server validates. The audit must too: with a stray space in a label or a
// namespace, an object would match nothing and pass as clean.
type syntax string

const (
	labelKey      syntax = "label key"
	labelValue    syntax = "label value"
	namespaceName syntax = "namespace"
)

type spelling struct {
	syntax syntax
	text   string
}

// A validator remembers recent valid texts, since they repeat and each costs a regular expression.
type validator struct {
	mu    sync.Mutex // guards valid
	valid map[spelling]bool
}

func (v *validator) check(s syntax, text string) error {
	const most = 4096
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.valid[spelling{s, text}] {
		return nil
	}
	var problems []string
	switch s {
	case labelKey:
		problems = content.IsLabelKey(text)
	case labelValue:
		problems = content.IsLabelValue(text)
	case namespaceName:
		problems = content.IsDNS1123Label(text)
	}
	if len(problems) > 0 {
		return fmt.Errorf("invalid %s %.100q: %s", s, text, problems[0])
	}
	if v.valid == nil {
		v.valid = map[spelling]bool{}
	} else if len(v.valid) == most {
		clear(v.valid)
	}
	v.valid[spelling{s, text}] = true
	return nil
}

func (f field) validate(s syntax, text string) {
	if err := f.reading.validator.check(s, text); err != nil {
		f.fail(err)
	}
}

// labels returns a copy of a map of labels, and fails unless they are valid.
func (f field) labels() map[string]string {
	set := f.textMap()
	check := func(key string) {
		f.validate(labelKey, key)
		f.child(nil, ".", key).validate(labelValue, set[key])
	}
	if f.reading.tracing {
		for _, key := range slices.Sorted(maps.Keys(set)) { // The same error each time.
			check(key)
		}
		return set
	}
	for key := range set {
		check(key)
	}
	return set
}
