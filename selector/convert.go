package selector

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// FromLabelSelector converts the selector of a workload, a PodDisruptionBudget or the like. Nil matches nothing, and
// an empty one matches everything. With an error, as from all the From functions, comes [labels.Nothing].
func FromLabelSelector(s *metav1.LabelSelector) (labels.Selector, error) {
	return orNothing(metav1.LabelSelectorAsSelector(s))
}

// FromService converts the spec.selector of a Service. A nil or empty map matches nothing, since such a Service gets
// no endpoints from pods; [labels.SelectorFromSet] would match everything.
func FromService(s map[string]string) (labels.Selector, error) {
	if len(s) == 0 {
		return labels.Nothing(), nil
	}
	return orNothing(labels.ValidatedSelectorFromSet(s))
}

// FromScale converts the status.selector of a scale subresource. A blank string matches nothing, since it means that
// the controller has not published a selector; [labels.Parse] would match everything.
func FromScale(s string) (labels.Selector, error) {
	parsed, err := labels.Parse(s)
	if err == nil && parsed.Empty() {
		return labels.Nothing(), nil
	}
	return orNothing(parsed, err)
}

func orNothing(s labels.Selector, err error) (labels.Selector, error) {
	if err != nil {
		return labels.Nothing(), fmt.Errorf("invalid label selector: %w", err)
	}
	return s, nil
}

// ToString returns s for use as [metav1.ListOptions].LabelSelector. Unlike s.String, it writes [labels.Nothing] as a
// contradiction, not as the empty string that lists everything. It refuses a key or value that is not valid, which
// [labels.SelectorFromSet] lets through and which the server could read as further requirements.
func ToString(s labels.Selector) (string, error) {
	requirements, selectable, err := validRequirements(s)
	if err != nil {
		return "", err
	}
	if !selectable {
		return "nothing,!nothing", nil
	}
	return labels.NewSelector().Add(requirements...).String(), nil
}

// ToLabelSelector is the inverse of [FromLabelSelector]: [labels.Nothing] becomes nil. It returns an error for the
// operators > and <, which a LabelSelector lacks, and for a key or value that is not valid.
func ToLabelSelector(s labels.Selector) (*metav1.LabelSelector, error) {
	requirements, selectable, err := validRequirements(s)
	if err != nil || !selectable {
		return nil, err
	}
	out := &metav1.LabelSelector{}
	for _, r := range requirements {
		expression := metav1.LabelSelectorRequirement{Key: r.Key(), Operator: metav1.LabelSelectorOpIn}
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals:
			if _, taken := out.MatchLabels[r.Key()]; !taken {
				if out.MatchLabels == nil {
					out.MatchLabels = map[string]string{}
				}
				out.MatchLabels[r.Key()] = r.ValuesUnsorted()[0]
				continue
			}
		case selection.In:
		case selection.NotIn, selection.NotEquals:
			expression.Operator = metav1.LabelSelectorOpNotIn
		case selection.Exists:
			expression.Operator = metav1.LabelSelectorOpExists
		case selection.DoesNotExist:
			expression.Operator = metav1.LabelSelectorOpDoesNotExist
		default:
			return nil, fmt.Errorf("a LabelSelector cannot express %q", r.String())
		}
		expression.Values = append(expression.Values, sortedSet(r.ValuesUnsorted())...)
		out.MatchExpressions = append(out.MatchExpressions, expression)
	}
	return out, nil
}

func validRequirements(s labels.Selector) (requirements labels.Requirements, selectable bool, err error) {
	if s == nil {
		return nil, false, nil
	}
	requirements, selectable = s.Requirements()
	for _, r := range requirements {
		if _, err := labels.NewRequirement(r.Key(), r.Operator(), r.ValuesUnsorted()); err != nil {
			return nil, false, fmt.Errorf("invalid label selector: %w", err)
		}
	}
	return requirements, selectable, nil
}
