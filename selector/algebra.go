package selector

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// Overlap reports whether some valid label set matches both a and b. If so, witness is one with as few labels as
// possible; it is not nil, and is the same on each call.
func Overlap(a, b labels.Selector) (witness labels.Set, ok bool) {
	aTerms, aOK := termsOf(a)
	bTerms, bOK := termsOf(b)
	if !aOK || !bOK {
		return nil, false
	}
	return witnessOf(combine(append(aTerms, bTerms...)))
}

// Covers reports whether a matches every valid label set that b matches. If not, b matches counterexample and a does
// not. Every selector covers one that matches nothing.
func Covers(a, b labels.Selector) (counterexample labels.Set, ok bool) {
	bTerms, ok := termsOf(b)
	if ok {
		counterexample, ok = witnessOf(bTerms)
	}
	if !ok {
		return nil, true
	}
	aTerms, ok := termsOf(a)
	if !ok {
		return counterexample, false
	}
	for i := range aTerms {
		t := find(bTerms, aTerms[i].key)
		if value, present, ok := t.example(&aTerms[i]); ok {
			if present { // Otherwise b lets the label be missing, and its witness already lacks it.
				counterexample[t.key] = value
			}
			return counterexample, false
		}
	}
	return nil, true
}

// Equivalent reports whether a and b match the same valid label sets, however they are written.
// [Covers] shows where they differ.
func Equivalent(a, b labels.Selector) bool {
	_, ok := Covers(a, b)
	if ok {
		_, ok = Covers(b, a)
	}
	return ok
}

// Satisfiable reports whether s matches some valid label set, and returns one as [Overlap] does.
func Satisfiable(s labels.Selector) (witness labels.Set, ok bool) {
	return Overlap(s, labels.Everything())
}

// Intersect returns a selector that matches what both a and b match.
//
// The result is [labels.Nothing] only if a or b is. Selectors that contradict each other keep their requirements,
// because the string form of Nothing selects everything.
func Intersect(a, b labels.Selector) labels.Selector {
	if a == nil || b == nil {
		return labels.Nothing()
	}
	aRequirements, aOK := a.Requirements()
	bRequirements, bOK := b.Requirements()
	if !aOK || !bOK {
		return labels.Nothing()
	}
	seen := map[string]bool{}
	distinct := slices.DeleteFunc(slices.Concat(aRequirements, bRequirements), func(r labels.Requirement) bool {
		text := r.String()
		repeated := seen[text]
		seen[text] = true
		return repeated
	})
	return labels.NewSelector().Add(distinct...).DeepCopySelector()
}

func witnessOf(terms []term) (labels.Set, bool) {
	// Most pairs of selectors disagree on a value. Say so before validating any.
	if slices.ContainsFunc(terms, func(t term) bool { return t.required && t.closed && len(t.values) == 0 }) {
		return nil, false
	}
	witness := labels.Set{}
	for i := range terms {
		value, present, ok := terms[i].example(nil)
		if !ok {
			return nil, false
		}
		if present {
			witness[terms[i].key] = value
		}
	}
	return witness, true
}
