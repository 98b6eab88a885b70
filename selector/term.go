package selector

import (
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A term is all that a selector asks of one key. Keys are independent, so each question about selectors is the same
// question about their terms. A term is immutable, and with only a key set it allows anything.
type term struct {
	key string
	// values is sorted. It lists the allowed values if closed, and otherwise the forbidden ones.
	values []string
	closed bool
	// required says that the label may not be missing.
	required bool
	// numeric says that the value must be an integer in [low, high]. It implies required and not closed.
	numeric   bool
	low, high int64
}

// termsOf returns the terms of s, sorted by key. It reports false for [labels.Nothing] and nil.
func termsOf(s labels.Selector) ([]term, bool) {
	if s == nil {
		return nil, false
	}
	requirements, selectable := s.Requirements()
	terms := make([]term, len(requirements))
	for i := range requirements {
		terms[i] = termOf(&requirements[i])
	}
	return combine(terms), selectable
}

func termOf(r *labels.Requirement) term {
	key, values := r.Key(), sortedSet(r.ValuesUnsorted())
	switch op := r.Operator(); op {
	case selection.In, selection.Equals, selection.DoubleEquals:
		return term{key: key, values: values, closed: true, required: true}
	case selection.NotIn, selection.NotEquals:
		return term{key: key, values: values}
	case selection.Exists:
		return term{key: key, required: true}
	case selection.DoesNotExist:
		return term{key: key, closed: true}
	case selection.GreaterThan, selection.LessThan:
		bound, err := strconv.ParseInt(strings.Join(r.ValuesUnsorted(), ","), 10, 64)
		switch {
		case err == nil && op == selection.GreaterThan && bound < math.MaxInt64:
			return term{key: key, required: true, numeric: true, low: bound + 1, high: math.MaxInt64}
		case err == nil && op == selection.LessThan && bound > math.MinInt64:
			return term{key: key, required: true, numeric: true, low: math.MinInt64, high: bound - 1}
		}
	}
	return term{key: key, closed: true, required: true} // Matches rejects everything too.
}

func sortedSet(values []string) []string {
	slices.Sort(values)
	return slices.Compact(values)
}

func compareKeys(a, b term) int { return strings.Compare(a.key, b.key) }

// combine sorts terms in place, and leaves one for each key.
func combine(terms []term) []term {
	slices.SortFunc(terms, compareKeys)
	out := terms[:0]
	for len(terms) > 0 {
		n := 1
		for n < len(terms) && terms[n].key == terms[0].key {
			n++
		}
		out, terms = append(out, allOf(terms[:n])), terms[n:]
	}
	return out
}

// allOf intersects terms of one key. It goes by halves, so that a long run of != costs n log n.
func allOf(terms []term) term {
	if len(terms) == 1 {
		return terms[0]
	}
	return both(allOf(terms[:len(terms)/2]), allOf(terms[len(terms)/2:]))
}

func both(a, b term) term {
	if b.closed {
		a, b = b, a
	}
	t := term{key: a.key, closed: a.closed, required: a.required || b.required}
	if a.closed {
		t.values = slices.DeleteFunc(slices.Clone(a.values), func(v string) bool { return !b.allows(v, true) })
		return t
	}
	t.values = sortedSet(slices.Concat(a.values, b.values))
	if t.numeric = a.numeric || b.numeric; t.numeric {
		aLow, aHigh := a.bounds()
		bLow, bHigh := b.bounds()
		t.low, t.high = max(aLow, bLow), min(aHigh, bHigh)
	}
	return t
}

func (t *term) bounds() (low, high int64) {
	if t.numeric {
		return t.low, t.high
	}
	return math.MinInt64, math.MaxInt64
}

// find returns the term for key among sorted terms.
func find(terms []term, key string) term {
	if i, ok := slices.BinarySearchFunc(terms, term{key: key}, compareKeys); ok {
		return terms[i]
	}
	return term{key: key}
}

// allows agrees with [labels.Requirement.Matches], even on values that are not valid.
func (t *term) allows(value string, present bool) bool {
	switch {
	case !present:
		return !t.required
	case t.lists(value):
		return t.closed
	case t.numeric:
		n, err := strconv.ParseInt(value, 10, 64)
		return err == nil && t.low <= n && n <= t.high
	}
	return !t.closed
}

func (t *term) lists(value string) bool {
	if len(t.values) <= 8 {
		return slices.Contains(t.values, value)
	}
	_, ok := slices.BinarySearch(t.values, value)
	return ok
}

// example returns a valid state of the label, missing if it can be, that t allows and that not rejects.
// With a nil not, any that t allows will do.
func (t *term) example(not *term) (value string, present, ok bool) {
	wanted := func(value string, present bool) bool {
		return t.allows(value, present) && (not == nil || !not.allows(value, present))
	}
	if wanted("", false) {
		return "", false, true
	}
	for value := range t.candidates(not) {
		if wanted(value, true) && len(content.IsLabelValue(value)) == 0 {
			return value, true, len(content.IsLabelKey(t.key)) == 0
		}
	}
	return "", false, false
}

// candidates yields enough values that if t allows any that other rejects, one such is among them.
//
// Values that neither term lists differ only in the number that they spell, if any. Since other's numbers are an
// interval, one word and t's least and greatest numbers stand for them all.
func (t *term) candidates(other *term) iter.Seq[string] {
	if other == nil {
		other = &term{}
	}
	unlisted := func(value string) bool { return !t.lists(value) && !other.lists(value) }
	return func(yield func(string) bool) {
		listed := other.values
		if t.closed {
			listed = t.values
		}
		for _, value := range listed {
			if !yield(value) {
				return
			}
		}
		switch low := max(t.low, 0); { // A label value has no sign.
		case t.closed:
		case !t.numeric:
			word := "x"
			for i := 1; !unlisted(word); i++ {
				word = "x" + strconv.Itoa(i)
			}
			yield(word)
		case low <= t.high:
			if least, ok := firstNumber(low, t.high, 1, unlisted); ok && yield(least) {
				greatest, _ := firstNumber(t.high, low, -1, unlisted)
				yield(greatest)
			}
		}
	}
}

// firstNumber returns the first spelling that ok accepts of the numbers from first to last. Leading zeros count:
// "05" is the number 5 but not the string "5".
func firstNumber(first, last, step int64, ok func(string) bool) (string, bool) {
	for n := first; ; n += step {
		for value := strconv.FormatInt(n, 10); len(value) <= content.LabelValueMaxLength; value = "0" + value {
			if ok(value) {
				return value, true
			}
		}
		if n == last {
			return "", false
		}
	}
}
