package apply

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// fieldSet is the content of a managedFields entry.
type fieldSet map[string]fieldSet

// rivalsIn names the other managers that own, in object, a field that we are to change.
// Whoever only removes a field leaves no trace there.
func (c *child) rivalsIn(object Object) []string {
	var rivals []string
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == c.opts.FieldManager || entry.Subresource == "status" {
			continue
		}
		var owned fieldSet
		if data, err := json.Marshal(entry.FieldsV1); err != nil || json.Unmarshal(data, &owned) != nil {
			continue
		}
		if slices.ContainsFunc(c.Changes, func(change merge.Change) bool {
			path, err := shape.Parse(change.Path)
			return err == nil && owned.reaches(path)
		}) {
			rivals = append(rivals, entry.Manager)
		}
	}
	slices.Sort(rivals)
	return slices.Compact(rivals)
}

// reaches reports whether s holds path, something within it, or an atomic value around it.
func (s fieldSet) reaches(path []shape.Step) bool {
	if len(path) == 0 {
		return true
	}
	for element, inner := range s {
		if isElement(element, path[0]) && (len(inner) == 0 || inner.reaches(path[1:])) {
			return true
		}
	}
	return false
}

// isElement reports whether an element of a fieldSet, such as f:name or k:{"port":80}, may be this step.
func isElement(element string, step shape.Step) bool {
	if step.IsField() {
		return element == "f:"+step.Field
	}
	text, keyed := strings.CutPrefix(element, "k:")
	if !keyed {
		return strings.HasPrefix(element, "v:")
	}
	var keys map[string]json.RawMessage
	return json.Unmarshal([]byte(text), &keys) == nil && !slices.ContainsFunc(step.Match, func(m shape.Match) bool {
		value, ok := keys[m.Field]
		return ok && string(value) != m.Value && string(value) != fmt.Sprintf("%q", m.Value)
	})
}
