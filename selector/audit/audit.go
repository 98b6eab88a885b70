// Package audit finds label selectors that reach the wrong pods, in manifests or in a snapshot of a cluster.
//
//	findings, err := audit.Run(objects, audit.Options{})
//
// It judges by the labels that pods have or will have, controllers' additions included, and counts a Deployment with
// its ReplicaSets and pods as one workload. An overlap that no template has is not reported. What may be deliberate,
// or may be explained by objects outside the input, is at most [Info].
//
// Objects may be typed, unstructured or raw JSON in a [runtime.Unknown], single or in lists. They are neither changed
// nor kept. The package does no I/O.
//
// The constants of type [Rule] list what it looks for, [Kind] teaches it further workloads, and
// [IgnoreAnnotation] silences a rule.
package audit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// IgnoreAnnotation lists, with commas between, the rules that do not apply to an object, or "*" for all. It works on
// the object that selects and on the workload that is selected.
const IgnoreAnnotation = "evenkeel-k8s.github.io/audit-ignore"

// Options configures an audit. The zero value knows the built-in kinds.
type Options struct {
	// Namespace is given to objects that have none. The default is "default", as for kubectl.
	Namespace string
	// Kinds describes further workloads. One for a kind that is already known replaces it.
	Kinds []Kind
	// Scheme names the kind of typed objects whose TypeMeta is empty, as clients return them. The types of k8s.io/api
	// need none.
	Scheme runtime.ObjectTyper
}

// Run audits objects together. With an error about some of them come the findings for the rest.
func Run[T runtime.Object](objects []T, opts Options) ([]Finding, error) {
	a, err := New(opts)
	if err != nil {
		return nil, err
	}
	err = addAll(a, objects)
	return a.Findings(), err
}

func addAll[T runtime.Object](a *Auditor, objects []T) error {
	errs := make([]error, len(objects))
	for i, object := range objects {
		errs[i] = a.Add(object)
	}
	return errors.Join(errs...)
}

// Check is [Auditor.Check] for a set of existing objects that is used once.
func Check[T runtime.Object](object runtime.Object, existing []T, opts Options) ([]Finding, error) {
	a, err := New(opts)
	if err != nil {
		return nil, err
	}
	addErr := addAll(a, existing)
	findings, err := a.Check(object)
	return findings, errors.Join(err, addErr)
}

// An Auditor holds a set of objects, reduced to what the rules need. It is safe for concurrent use, so informers can
// keep it current through [Auditor.Handler] while a webhook calls [Auditor.Check].
type Auditor struct {
	parser parser

	mu         sync.RWMutex // guards the maps; the objects in them are immutable
	namespaces map[string]map[key]*object
	far        map[key]*object // those that matter outside their namespace
}

// New returns an empty Auditor, or an error if the namespace or a [Kind] in opts is malformed.
func New(opts Options) (*Auditor, error) {
	kinds, err := knownKinds(opts.Kinds)
	if err != nil {
		return nil, err
	}
	a := &Auditor{
		parser:     parser{kinds: kinds, scheme: opts.Scheme, namespace: cmp.Or(opts.Namespace, "default")},
		namespaces: map[string]map[key]*object{},
		far:        map[key]*object{},
	}
	if err := a.parser.validator.check(namespaceName, a.parser.namespace); err != nil {
		return nil, err
	}
	return a, nil
}

// Kinds returns the kinds that the rules read, which are those to list or watch.
func (a *Auditor) Kinds() []schema.GroupKind {
	return slices.SortedFunc(maps.Keys(a.parser.kinds), func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	})
}

// Add adds objects, and the items of any that are lists. Each replaces the one of its kind, namespace and name.
// Give it custom resources too: they tell that an operator may make pods that the input does not show.
//
// The error names each object, and its field, that is malformed. The others are added all the same.
func (a *Auditor) Add(objects ...runtime.Object) error { return a.AddFrom("", objects...) }

// AddFrom is like [Auditor.Add], and records where the objects came from in [Ref.Source].
func (a *Auditor) AddFrom(source string, objects ...runtime.Object) error {
	parsed, err := a.parser.parseAll(objects)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, o := range parsed {
		o.source = source
		if old := a.remove(o.key); old != nil && source != "" && old.source != source {
			o.replaced = old.source
		}
		if a.namespaces[o.namespace] == nil {
			a.namespaces[o.namespace] = map[key]*object{}
		}
		a.namespaces[o.namespace][o.key] = o
		if o.reachesFar() {
			a.far[o.key] = o
		}
	}
	return err
}

// Delete removes the object of this kind, namespace and name, if there is one.
func (a *Auditor) Delete(object runtime.Object) error {
	k, err := a.parser.keyOf(object)
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.remove(k)
	}
	return err
}

func (a *Auditor) remove(k key) *object {
	old := a.namespaces[k.namespace][k]
	if delete(a.namespaces[k.namespace], k); len(a.namespaces[k.namespace]) == 0 {
		delete(a.namespaces, k.namespace)
	}
	delete(a.far, k)
	return old
}

// Findings audits the set. The result has the gravest first, and does not depend on the order of adding.
func (a *Auditor) Findings() []Finding { return a.audit(a.snapshot(nil)) }

// Check returns what would be wrong if object were added, and adds nothing. These are the findings that name it and,
// if it replaces an object, any others that the change brings about, such as a budget that it leaves empty.
//
// The cost is that of auditing the object's namespace, or the whole set if the object selects in other namespaces or
// has a finding that reaches into one.
func (a *Auditor) Check(object runtime.Object) ([]Finding, error) {
	parsed, err := a.parser.parseAll([]runtime.Object{object})
	if err != nil || len(parsed) == 0 {
		return nil, err
	}
	if len(parsed) > 1 {
		return nil, fmt.Errorf("can check one object, not a list of %d", len(parsed))
	}
	o := parsed[0]
	findings := a.check(o, a.snapshot(o))
	// An object from another namespace may select more there, which can clear it or make matters worse.
	foreign := func(ref Ref) bool { return ref.Namespace != o.namespace }
	if !o.reachesFar() && slices.ContainsFunc(findings, func(f Finding) bool { return slices.ContainsFunc(f.Objects, foreign) }) {
		findings = a.check(o, a.snapshot(nil))
	}
	return findings, nil
}

func (a *Auditor) check(o *object, before []*object) []Finding {
	after := slices.DeleteFunc(slices.Clone(before), func(old *object) bool { return old.key == o.key })
	replaces := len(after) < len(before)
	existed := sync.OnceValue(func() map[string]bool {
		identities := map[string]bool{}
		for _, f := range a.audit(before) {
			identities[f.identity()] = true
		}
		return identities
	})
	ref := o.ref()
	return slices.DeleteFunc(a.audit(append(after, o)), func(f Finding) bool {
		return !slices.Contains(f.Objects, ref) && (!replaces || existed()[f.identity()])
	})
}

// snapshot returns the objects that can have to do with around, or all if it is nil.
func (a *Auditor) snapshot(around *object) []*object {
	a.mu.RLock()
	defer a.mu.RUnlock()
	var objects []*object
	if around == nil || around.reachesFar() {
		for _, members := range a.namespaces {
			objects = slices.AppendSeq(objects, maps.Values(members))
		}
		return objects
	}
	objects = slices.AppendSeq(objects, maps.Values(a.namespaces[around.namespace]))
	for k, o := range a.far {
		if k.namespace != around.namespace {
			objects = append(objects, o)
		}
	}
	return objects
}

func (a *Auditor) audit(objects []*object) []Finding {
	w := newWorld(objects, a.parser.kinds)
	for _, o := range objects {
		w.checkObject(o)
	}
	for _, g := range w.pods.groups {
		w.checkWorkloads(g)
		w.checkServices(g)
		w.checkBudgets(g)
		w.checkAutoscalers(g)
		w.checkAntiAffinity(g)
		w.checkReleases(g)
		w.checkEmpty(g, &w.pods)
	}
	for _, g := range w.services.groups {
		w.checkEmpty(g, &w.services)
	}
	w.checkSharedBudgets()
	w.checkSharedAutoscalers()
	w.checkSharedTargets(objects)
	w.checkMonitors()
	slices.SortStableFunc(w.findings, func(a, b Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	return w.findings
}
