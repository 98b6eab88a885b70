package selector_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

func TestFrom(t *testing.T) {
	check := func(name, want string, wantErr bool) func(labels.Selector, error) {
		return func(got labels.Selector, err error) {
			if (err != nil) != wantErr || got == nil || !selector.Equivalent(got, parse(want)) {
				t.Errorf("%s: got %#v, %v; want %q", name, got, err, want)
			}
		}
	}
	check("nil LabelSelector", "<nothing>", false)(selector.FromLabelSelector(nil))
	check("empty LabelSelector", "", false)(selector.FromLabelSelector(&metav1.LabelSelector{}))
	check("bad operator", "<nothing>", true)(selector.FromLabelSelector(&metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "in", Values: []string{"x"}}},
	}))
	check("nil Service map", "<nothing>", false)(selector.FromService(nil))
	check("empty Service map", "<nothing>", false)(selector.FromService(map[string]string{}))
	check("Service map", "a=x", false)(selector.FromService(map[string]string{"a": "x"}))
	check("bad Service map", "<nothing>", true)(selector.FromService(map[string]string{"a": "x,b"}))
	check("blank scale", "<nothing>", false)(selector.FromScale(" "))
	check("scale", "a=x,b notin (y)", false)(selector.FromScale("a=x,b!=y"))
	check("bad scale", "<nothing>", true)(selector.FromScale("map[a:x]"))
}

func TestRoundTrips(t *testing.T) {
	seeded(2000, selectors("a", "b"), func(s labels.Selector) {
		text, err := selector.ToString(s)
		if err != nil || !selector.Equivalent(parse(text), s) {
			t.Fatalf("ToString(%#v) = %q, %v", s, text, err)
		}
		structured, err := selector.ToLabelSelector(s)
		if (err != nil) != strings.ContainsAny(text, "<>") {
			t.Fatalf("ToLabelSelector(%q): error %v", s, err)
		}
		if back, backErr := selector.FromLabelSelector(structured); err == nil && (backErr != nil || !selector.Equivalent(back, s)) {
			t.Fatalf("ToLabelSelector(%q) = %v, %v", s, structured, backErr)
		}
	})
}

func TestValuesStayText(t *testing.T) {
	s := labels.SelectorFromSet(labels.Set{"app": "web,tier=db"})
	if text, err := selector.ToString(s); err == nil {
		t.Errorf("ToString = %q", text)
	}
	if structured, err := selector.ToLabelSelector(s); err == nil {
		t.Errorf("ToLabelSelector = %v", structured)
	}
}
