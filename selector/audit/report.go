package audit

import (
	"fmt"
	"slices"
	"strings"
)

// A draft is a finding before silenced objects are taken out.
type draft struct {
	rule     Rule
	severity Severity
	group    *group    // whose selector is at fault
	subjects []*object // what selects
	others   []*shape  // what is selected; a draft that has some is dropped if all are silenced
	// own, unless nil, is what the selector should match. The fix then names a label that tells it from others.
	own []*shape
	// beside, unless nil, is a workload that the message compares the others with, as {beside}.
	beside *shape
	// subjectsNeeded is the number of subjects, if more than one, that it takes to make the finding.
	subjectsNeeded int

	// In message, {subjects} and {others} stand for lists of names.
	message, consequence, fix string
}

// silenced reports whether o, or its target if it is an autoscaler, ignores the rule.
func (w *world) silenced(o *object, rule Rule) bool {
	return o.ignores(rule) || w.targets[o] != nil && w.targets[o].ignores(rule)
}

func (w *world) report(d draft) {
	subjects := keep(d.subjects, func(o *object) bool { return !w.silenced(o, d.rule) })
	others := keep(d.others, func(s *shape) bool { return !s.owner.ignores(d.rule) && !s.from.ignores(d.rule) })
	if len(subjects) < max(d.subjectsNeeded, 1) || len(others) == 0 && len(d.others) > 0 {
		return
	}

	f := Finding{Rule: d.rule, Severity: d.severity, Consequence: d.consequence, Fix: d.fix}
	// Every chart that helm create makes has a test pod with its Deployment's labels. That is worth a failed build only
	// if something then breaks.
	harmful := func(s *shape) bool { return !s.owner.dormant && (!s.owner.helmTest || d.severity == Error) }
	if running := keep(others, harmful); len(running) > 0 {
		others = running
	} else if len(others) > 0 && d.rule != MatchesNothing && d.rule != SelectorMissesTemplate {
		f.Severity = Info // Nothing is harmed until someone starts them.
	}
	owners := make([]*object, len(others))
	for i, s := range others {
		owners[i] = s.owner.object
	}
	named := slices.Clone(subjects)
	for _, o := range subjects {
		if target := w.targets[o]; target != nil {
			named = append(named, target)
		}
	}
	named = append(named, owners...)
	if d.beside != nil {
		named = append(named, d.beside.owner.object)
	}
	for _, o := range distinct(named) {
		f.Objects = append(f.Objects, o.ref())
	}
	identity := f.identity()
	if w.reported[identity] {
		return
	}
	w.reported[identity] = true

	if d.group != nil {
		f.Selector = d.group.text
		if len(others) > 0 {
			f.Labels = others[0].evidence(d.group.selector)
		}
	}
	if label := telltale(d.own, others); label != "" {
		f.Fix += fmt.Sprintf(" The label %s tells them apart.", label)
	}
	f.Message = strings.NewReplacer("{subjects}", names(subjects), "{others}", names(owners), "{beside}", names(named[len(named)-1:])).Replace(d.message)
	w.findings = append(w.findings, f)
}

// names lists the first few objects for a sentence.
func names(objects []*object) string {
	const most = 3
	objects = distinct(objects)
	var parts []string
	for _, o := range objects[:min(len(objects), most)] {
		parts = append(parts, o.Kind+" "+o.name)
	}
	if len(objects) > most {
		parts = append(parts, fmt.Sprintf("%d more", len(objects)-most))
	}
	if last := len(parts) - 1; last > 0 {
		return strings.Join(parts[:last], ", ") + " and " + parts[last]
	}
	return strings.Join(parts, "")
}
