package merge

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/internal/oneline"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// Change is one difference between the observed object and the merged one.
type Change struct {
	// Path is written as in a [Rule]. An item that has no keys is named by its position.
	Path string
	// Old and New are unstructured values, nil where there is none. A Secret's values read "(hidden)".
	// When a list's items move, they hold the items' names in order.
	Old, New any
}

// appendChanges adds the differences between old and n, a map or list derived from it.
func (w *walk) appendChanges(list []Change, t *shape.Type, old, n *tree.Node) []Change {
	report := func(_ string, before, after *tree.Node) {
		switch {
		case before != nil && after != nil && after.Parent == old:
			list = w.appendChanges(list, w.childType(t, old, before), before, after)
		case after == nil:
			list = append(list, Change{Path: w.Path(before), Old: w.show(w.childType(t, old, before), before)})
		default:
			change := Change{Path: w.PathIn(old, after), New: w.show(after.Type, after)}
			if before != nil {
				change.Old = w.show(w.childType(t, old, before), before)
			}
			list = append(list, change)
		}
	}
	if old.Type == nil {
		old.Type = t
	}
	if old.Kind == tree.Map {
		w.Differences(old, n, report)
		return list
	}

	var order []int32
	kept := make([]bool, len(w.Kids(old)))
	for _, item := range w.Kids(n) {
		if origin := w.Origin(old, item); origin != nil {
			kept[origin.Index], order = true, append(order, origin.Index)
		}
	}
	for i, item := range w.Kids(old) {
		if !kept[i] {
			report("", item, nil)
		}
	}
	for _, item := range w.Kids(n) {
		if origin := w.Origin(old, item); origin != item {
			report("", origin, item)
		}
	}
	if !slices.IsSorted(order) {
		list = append(list, Change{w.Path(old), w.labels(old, slices.Sorted(slices.Values(order))), w.labels(old, order)})
	}
	return list
}

func (w *walk) labels(list *tree.Node, order []int32) []any {
	labels := make([]any, len(order))
	for i, j := range order {
		labels[i] = w.Label(list, w.Kids(list)[j])
	}
	return labels
}

// show returns n as an unstructured value that may be printed.
func (w *walk) show(t *shape.Type, n *tree.Node) any {
	switch {
	case n == nil || n.Kind == tree.Null:
		return nil
	case t.Has(shape.Sensitive) && w.isLeaf(t, n):
		return shape.Hidden
	case n.Kind == tree.Map:
		m := make(map[string]any, len(w.Kids(n)))
		for _, kid := range w.Kids(n) {
			m[kid.Key] = w.show(w.fieldType(t, kid), kid)
		}
		return m
	case n.Kind == tree.List:
		list := make([]any, len(w.Kids(n)))
		for i, kid := range w.Kids(n) {
			list[i] = w.show(w.itemType(t, kid), kid)
		}
		return list
	default:
		return w.Export(n)
	}
}

// String returns the change as one line that is safe to print. Long values are cut short.
func (c Change) String() string {
	switch {
	case c.Old == nil:
		return fmt.Sprintf("+ %s: %s", c.Path, brief(c.New))
	case c.New == nil:
		return fmt.Sprintf("- %s: %s", c.Path, brief(c.Old))
	default:
		return fmt.Sprintf("~ %s: %s -> %s", c.Path, brief(c.Old), brief(c.New))
	}
}

// writeTo adds the change to a diff. Of a text of several lines, it shows the lines that differ.
func (c Change) writeTo(diff *strings.Builder) {
	before, wasText := c.Old.(string)
	after, isText := c.New.(string)
	if !wasText || !isText || !strings.Contains(before, "\n") && !strings.Contains(after, "\n") {
		fmt.Fprintln(diff, c)
		return
	}
	a, b, line := strings.Split(before, "\n"), strings.Split(after, "\n"), 1
	for ; len(a) > 0 && len(b) > 0 && a[0] == b[0]; line++ {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	fmt.Fprintf(diff, "~ %s: from line %d\n", c.Path, line)
	for i, lines := range [][]string{a, b} {
		for _, text := range lines {
			fmt.Fprintf(diff, "    %c %s\n", "-+"[i], printable(text))
		}
	}
}

func brief(value any) string {
	if value == shape.Hidden {
		return shape.Hidden
	}
	var text strings.Builder
	writer := json.NewEncoder(&text)
	writer.SetEscapeHTML(false)
	if err := writer.Encode(value); err != nil {
		return "(not JSON)"
	}
	return printable(strings.TrimSuffix(text.String(), "\n"))
}

// printable escapes what a terminal would act on, and ends after 200 characters.
func printable(s string) string {
	count := 0
	for i := range s {
		if count++; count > 200 {
			return fmt.Sprintf("%s... (%d bytes)", oneline.Escaped(s[:i]), len(s))
		}
	}
	return oneline.Escaped(s)
}
