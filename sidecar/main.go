package sidecar

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// recordAnnotation holds the names that [Record] saw, separated by commas.
const recordAnnotation = "evenkeel-k8s.github.io/main-containers"

// Main says which containers do a pod's work. Only those in spec.containers can be main.
//
// A Main is immutable and safe for concurrent use. The zero Main fits no pod.
type Main struct {
	rule      rule
	names     nameSet
	prefix    string
	match     func(*corev1.Container) bool
	injectors []Injector
}

type rule uint8

const (
	byNothing rule = iota
	byName
	byPrefix
	byPredicate
	byTemplate
	byRecord
	byElimination
)

// Named takes the named containers for main. It fits only a pod that has them all.
func Named(names ...string) Main {
	m := Main{rule: byName}
	for _, name := range names {
		m.names.add(name)
	}
	return m
}

// Prefixed takes the containers whose names start with prefix for main.
func Prefixed(prefix string) Main { return Main{rule: byPrefix, prefix: prefix} }

// Matching takes the containers that match accepts for main. Match must not change its argument.
func Matching(match func(*corev1.Container) bool) Main {
	if match == nil {
		return Main{}
	}
	return Main{rule: byPredicate, match: match}
}

// FromTemplate takes the containers of the template that a pod was made from for main, so that whatever was added
// later is a sidecar. A container that an [Injector] has marked as its own is a sidecar even so: Istio lets a template
// list istio-proxy to customise it.
//
// If the template can change while its pods run, use [Recorded].
func FromTemplate(template *corev1.PodTemplateSpec) Main {
	m := Main{rule: byTemplate}
	if template != nil {
		for i := range template.Spec.Containers {
			m.names.add(template.Spec.Containers[i].Name)
		}
	}
	return m
}

// Record notes in an annotation which containers pod has, for [Recorded]. Call it just before creating the pod.
// The pod gets a new map of annotations, since it may share its own with a cached template.
func Record(pod *corev1.Pod) {
	names := make([]string, len(pod.Spec.Containers))
	for i := range names {
		names[i] = pod.Spec.Containers[i].Name
	}
	pod.Annotations = maps.Clone(pod.Annotations)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, recordAnnotation, strings.Join(names, ","))
}

// Recorded is like [FromTemplate] for each pod as it was when passed to [Record]. It fits no other pod.
func Recorded() Main { return Main{rule: byRecord} }

// NotInjected takes every container for main that is not a known [Injector]'s. It is for callers who do not own the
// pod. An unknown sidecar counts as main, so it is never stopped and main is not done while it runs.
func NotInjected() Main { return Main{rule: byElimination} }

// WithInjectors returns a copy of m that also knows these injectors. They take precedence, in order, over those that m
// knows, so one can replace a built-in row whose port or path differs in your cluster.
func (m Main) WithInjectors(injectors ...Injector) Main {
	m.injectors = slices.Concat(injectors, m.injectors)
	return m
}

// readRecord completes a [Recorded] for pod.
func (m *Main) readRecord(pod *corev1.Pod) error {
	record := pod.Annotations[recordAnnotation]
	if record == "" {
		return fmt.Errorf("it has no annotation %s: call sidecar.Record before creating it", recordAnnotation)
	}
	if n := strings.Count(record, ",") + 1 - len(m.names.few); n > 0 {
		m.names.rest = make(map[string]struct{}, min(n, len(pod.Spec.Containers)))
	}
	for name := range strings.SplitSeq(record, ",") {
		m.names.add(name)
	}
	return nil
}

// judge returns why a regular container is main or a sidecar.
func (m *Main) judge(pod *corev1.Pod, c *corev1.Container) verdict {
	switch m.rule {
	case byName:
		if m.names.has(c.Name) {
			return named
		}
	case byPrefix:
		if strings.HasPrefix(c.Name, m.prefix) {
			return prefixed
		}
	case byPredicate:
		if m.match(c) {
			return matched
		}
	case byTemplate, byRecord:
		if !m.names.has(c.Name) {
			return added
		}
		if !m.takenOver(pod, c.Name) {
			return submitted
		}
		return injected
	case byElimination:
		if findInjector(m.injectors, pod, c.Name) == nil {
			return notInjected
		}
		return injected
	}
	return notMain
}

// takenOver reports whether an injector has claimed a container of the submitted pod. Its name alone is no claim.
func (m *Main) takenOver(pod *corev1.Pod, name string) bool {
	if m.rule == byName {
		return false
	}
	injector := findInjector(m.injectors, pod, name)
	return injector != nil && injector.Mark != Mark{}
}

// misfit returns why m does not fit a pod in which it found this many main containers, or nil.
func (m *Main) misfit(pod *corev1.Pod, found int) error {
	if m.rule == byNothing {
		return errors.New("no Main was given")
	}
	if found < m.names.len() {
		missing := m.names.clone()
		for i := range pod.Spec.Containers {
			delete(missing, pod.Spec.Containers[i].Name)
		}
		for i := range pod.Spec.InitContainers {
			if name := pod.Spec.InitContainers[i].Name; m.takenOver(pod, name) {
				delete(missing, name) // The injector made it a native sidecar.
			}
		}
		if len(missing) > 0 {
			return fmt.Errorf("spec.containers lacks the main containers %q", slices.Sorted(maps.Keys(missing)))
		}
	}
	switch {
	case found > 0:
		return nil
	case m.rule == byPrefix:
		return fmt.Errorf("no name in spec.containers starts with %q", m.prefix)
	}
	return errors.New("none of spec.containers is main")
}

// nameSet holds its first few names in place, so that a usual Main needs no allocation.
type nameSet struct {
	few  [6]string
	n    int
	rest map[string]struct{}
}

func (s *nameSet) len() int { return s.n + len(s.rest) }

func (s *nameSet) has(name string) bool {
	if slices.Contains(s.few[:s.n], name) {
		return true
	}
	_, ok := s.rest[name]
	return ok
}

func (s *nameSet) add(name string) {
	switch {
	case slices.Contains(s.few[:s.n], name):
	case s.n < len(s.few):
		s.few[s.n] = name
		s.n++
	case s.rest == nil:
		s.rest = map[string]struct{}{name: {}}
	default:
		s.rest[name] = struct{}{}
	}
}

func (s *nameSet) clone() map[string]struct{} {
	all := make(map[string]struct{}, s.len())
	maps.Copy(all, s.rest)
	for _, name := range s.few[:s.n] {
		all[name] = struct{}{}
	}
	return all
}
