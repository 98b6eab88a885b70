package merge

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/kind"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// Options configures a [Merger]. The zero value serves.
type Options struct {
	// Rules add to what is known of kinds.
	Rules []Rule
	// Schemas describe custom kinds; the last that has a kind is used. Without one, lists are merged by a guess.
	Schemas []Schema
	// Scheme gives the kind of a custom Go type whose TypeMeta is empty. Without it, the type's name is the kind.
	Scheme runtime.ObjectTyper

	// AdoptAnnotations and AdoptManagers say where to learn what was last applied to an object that has no record of
	// ours, so that a field dropped in the release that adopts it still goes. The first annotation that describes the
	// object is used: [KubectlAnnotation], [MetacontrollerAnnotation], or one that this controller used to have. Failing
	// those, the fields that these managers own in managedFields are, less the server's defaults.
	AdoptAnnotations []string
	AdoptManagers    []string
}

// Merger plans writes for one controller. It is safe for concurrent use, and keeps nothing about any object.
type Merger struct {
	annotation       string
	rules            []Rule
	schemas          []Schema
	scheme           runtime.ObjectTyper
	adoptAnnotations []string
	adoptManagers    []string

	mu    sync.RWMutex // guards types
	types map[kind.Kind]*shape.Type
}

// New returns a Merger that keeps its record in this annotation, which no other controller may use.
// The maps and slices within opts.Rules must not change afterwards.
func New(annotation string, opts Options) (*Merger, error) {
	if faults := validation.IsQualifiedName(strings.ToLower(annotation)); faults != nil {
		return nil, fmt.Errorf("merge: annotation %q: %s", annotation, strings.Join(faults, "; "))
	}
	if annotation == KubectlAnnotation || annotation == MetacontrollerAnnotation || slices.Contains(opts.AdoptAnnotations, annotation) {
		return nil, fmt.Errorf("merge: annotation %q holds another record: use a new one, and name this in AdoptAnnotations", annotation)
	}
	m := &Merger{
		annotation: annotation, schemas: slices.Clone(opts.Schemas), scheme: opts.Scheme,
		adoptAnnotations: slices.Clone(opts.AdoptAnnotations), adoptManagers: slices.Clone(opts.AdoptManagers),
	}
	return m.With(opts.Rules...)
}

// With returns a Merger that has these rules too, for use on one object or a few.
func (m *Merger) With(rules ...Rule) (*Merger, error) {
	for i := range rules {
		if err := rules[i].check(); err != nil {
			return nil, fmt.Errorf("merge: rule %d: %w", i, err)
		}
	}
	return &Merger{
		annotation: m.annotation, rules: slices.Concat(m.rules, rules), schemas: m.schemas, scheme: m.scheme,
		adoptAnnotations: m.adoptAnnotations, adoptManagers: m.adoptManagers,
	}, nil
}

// typeOf returns the type of a kind's objects. A kind with no APIVersion is known by its name alone.
func (m *Merger) typeOf(k kind.Kind) (*shape.Type, error) {
	if len(m.rules)+len(m.schemas) == 0 {
		return rootType(k), nil
	}
	m.mu.RLock()
	t := m.types[k]
	m.mu.RUnlock()
	if t != nil {
		return t, nil
	}
	t, err := m.buildType(k)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.types == nil {
		m.types = map[kind.Kind]*shape.Type{}
	}
	m.types[k] = t
	return t, nil
}

func (m *Merger) buildType(k kind.Kind) (*shape.Type, error) {
	t, gvk := rootType(k), k.GroupVersionKind()
	for _, s := range slices.Backward(m.schemas) {
		if declared := s.typeOf(gvk); declared != nil && !k.IsBuiltin() {
			t = customRoot(declared)
			break
		}
	}
	for _, rule := range m.rules {
		everyKind := rule.Kind == schema.GroupKind{}
		if !everyKind && (rule.Kind.Kind != k.Name || k.APIVersion != "" && rule.Kind.Group != gvk.Group) {
			continue
		}
		if changed, err := rule.applyTo(t); err == nil {
			t = changed
		} else if !everyKind {
			return nil, fmt.Errorf("rule for %s: %w", rule.Kind, err)
		}
	}
	return t, nil
}
