package selector_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

func parse(text string) labels.Selector {
	if text == "<nothing>" {
		return labels.Nothing()
	}
	s, err := labels.Parse(text)
	if err != nil {
		panic(err)
	}
	return s
}

// selectors draws selectors over keys, with few enough values that they often collide.
func selectors(keys ...string) *rapid.Generator[labels.Selector] {
	values := rapid.SampledFrom([]string{"", "x", "web", "0", "1", "2", "02", "3"})
	requirement := rapid.Custom(func(t *rapid.T) labels.Requirement {
		op := rapid.SampledFrom([]selection.Operator{
			selection.Equals, selection.In, selection.DoubleEquals, selection.NotEquals, selection.NotIn,
			selection.Exists, selection.DoesNotExist, selection.GreaterThan, selection.LessThan,
		}).Draw(t, "op")
		var operands []string
		switch op {
		case selection.Exists, selection.DoesNotExist:
		case selection.In, selection.NotIn:
			operands = rapid.SliceOfN(values, 1, 6).Draw(t, "values")
		case selection.GreaterThan, selection.LessThan:
			operands = []string{rapid.SampledFrom([]string{"0", "1", "02", "3", "9223372036854775807"}).Draw(t, "bound")}
		default:
			operands = []string{values.Draw(t, "value")}
		}
		r, err := labels.NewRequirement(rapid.SampledFrom(keys).Draw(t, "key"), op, operands)
		if err != nil {
			t.Fatal(err)
		}
		return *r
	})
	return rapid.Custom(func(t *rapid.T) labels.Selector {
		if rapid.IntRange(0, 30).Draw(t, "nothing") == 17 {
			return labels.Nothing()
		}
		return labels.NewSelector().Add(rapid.SliceOfN(requirement, 0, 4).Draw(t, "requirements")...)
	})
}

// universe returns label sets over keys that tell apart any two selectors from [selectors].
func universe(keys ...string) []labels.Set {
	sets := []labels.Set{{}}
	for _, key := range keys {
		for _, set := range sets {
			for _, value := range []string{"", "x", "web", "other", "0", "00", "1", "01", "2", "02", "002", "3", "03", "4", "9223372036854775807"} {
				sets = append(sets, labels.Merge(set, labels.Set{key: value}))
			}
		}
	}
	return sets
}

// seeded checks a property on n inputs that are the same in every run.
func seeded[T any](n int, inputs *rapid.Generator[T], property func(T)) {
	for seed := range n {
		property(inputs.Example(seed))
	}
}

func valid(set labels.Set) bool { return set != nil && len(validation.ValidateLabels(set, nil)) == 0 }

func TestAlgebraAgreesWithBruteForce(t *testing.T) {
	sets := universe("a", "b")
	var overlaps, covers int
	seeded(5000, rapid.SliceOfN(selectors("a", "b"), 2, 2), func(pair []labels.Selector) {
		a, b := pair[0], pair[1]
		var onlyA, onlyB, inBoth bool
		intersection := selector.Intersect(a, b)
		for _, set := range sets {
			inA, inB := a.Matches(set), b.Matches(set)
			onlyA, onlyB, inBoth = onlyA || inA && !inB, onlyB || inB && !inA, inBoth || inA && inB
			if intersection.Matches(set) != (inA && inB) {
				t.Fatalf("Intersect(%q, %q) = %q, which is wrong on %v", a, b, intersection, set)
			}
		}
		if w, ok := selector.Overlap(a, b); ok != inBoth || ok && (!valid(w) || !a.Matches(w) || !b.Matches(w)) {
			t.Fatalf("Overlap(%q, %q) = %v, %t", a, b, w, ok)
		}
		if c, ok := selector.Covers(a, b); ok == onlyB || !ok && (!valid(c) || a.Matches(c) || !b.Matches(c)) {
			t.Fatalf("Covers(%q, %q) = %v, %t", a, b, c, ok)
		}
		if got := selector.Equivalent(a, b); got != (!onlyA && !onlyB) {
			t.Fatalf("Equivalent(%q, %q) = %t", a, b, got)
		}
		if w, ok := selector.Satisfiable(a); ok != (onlyA || inBoth) || ok && !a.Matches(w) {
			t.Fatalf("Satisfiable(%q) = %v, %t", a, w, ok)
		}
		if inBoth {
			overlaps++
			if !onlyB {
				covers++
			}
		}
	})
	if overlaps < 500 || overlaps > 4500 || covers < 100 {
		t.Errorf("the inputs are lopsided: %d overlap, of which %d cover", overlaps, covers)
	}
}

// spellings lists the first n ways to write a digit.
func spellings(digit string, n int) string {
	all := make([]string, n)
	for i := range all {
		all[i] = strings.Repeat("0", i) + digit
	}
	return strings.Join(all, ",")
}

func TestOverlapEdges(t *testing.T) {
	for _, c := range []struct{ why, a, b, want string }{
		{"05 is the number 5", "n>4,n<6", "n!=5", "n=05"},
		{"05 is not the string 5", "n=05", "n=5", "none"},
		{"a value has at most 63 characters", "n>4,n<6", "n notin (" + spellings("5", 63) + ")", "none"},
		{"the last spelling", "n>4,n<6", "n notin (" + spellings("5", 62) + ")", "n=" + strings.Repeat("0", 62) + "5"},
		{"no label is negative", "n<0", "", "none"},
		{"nothing is above the greatest int64", "n>9223372036854775807", "", "none"},
		{"the greatest int64", "n>9223372036854775806", "", "n=9223372036854775807"},
		{"too long for a number", "n>1", "n=9223372036854775808", "none"},
		{"the empty value is a value", "a=", "a", "a="},
		{"a missing label satisfies !=", "a!=x", "!a", ""},
		{"Nothing is not Everything", "<nothing>", "", "none"},
	} {
		got := "none"
		if witness, ok := selector.Overlap(parse(c.a), parse(c.b)); ok {
			got = witness.String()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.why, got, c.want)
		}
	}
}

func TestCoversANumberByItsSpellings(t *testing.T) {
	five := parse("n>4,n<6")
	if !selector.Equivalent(parse("n in ("+spellings("5", 63)+")"), five) {
		t.Error("the 63 spellings of 5 are not equivalent to the number")
	}
	if c, ok := selector.Covers(parse("n in ("+spellings("5", 62)+")"), five); ok || len(c["n"]) != 63 {
		t.Errorf("got %v, %t; want the longest spelling", c, ok)
	}
}

func TestSelectorsThatNoValidLabelsMatch(t *testing.T) {
	badBound, _ := labels.NewRequirement("n", selection.GreaterThan, []string{"many"})
	for name, s := range map[string]labels.Selector{
		"nil":              nil,
		"invalid value":    labels.SelectorFromSet(labels.Set{"a": "no spaces"}),
		"invalid key":      labels.ValidatedSetSelector{"no spaces": "x"},
		"invalid bound":    labels.NewSelector().Add(*badBound),
		"zero requirement": labels.NewSelector().Add(labels.Requirement{}),
	} {
		if witness, ok := selector.Overlap(s, s); ok || !selector.Equivalent(s, labels.Nothing()) {
			t.Errorf("%s: matches %v", name, witness)
		}
		index := selector.NewIndex[int]()
		index.Set(1, s)
		for range index.Overlapping(labels.Everything()) {
			t.Errorf("%s: overlaps in an index", name)
		}
	}
}

func TestLongSelectors(t *testing.T) {
	requirements := make([]string, 20000)
	for i := range requirements {
		requirements[i] = fmt.Sprintf("a!=x%d", i)
	}
	s := parse("a,a!=x," + strings.Join(requirements, ","))
	if witness, _ := selector.Overlap(s, s); witness["a"] != "x20000" || !selector.Equivalent(s, s) {
		t.Errorf("witness = %v", witness)
	}
}
