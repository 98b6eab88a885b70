package backoffsim

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A store is one parent's pods, on the server or in a cache.
type store struct {
	byName map[string]*corev1.Pod
	active int
	names  []string // Sorted, or nil if a pod has come or gone since the last list.
}

func newStore() store { return store{byName: map[string]*corev1.Pod{}} }

// set removes the pod with this name if pod is nil.
func (s *store) set(name string, pod *corev1.Pod) {
	last := s.byName[name]
	if isActive(last) {
		s.active--
	}
	if isActive(pod) {
		s.active++
	}
	if last == nil || pod == nil {
		s.names = nil
	}
	if s.byName[name] = pod; pod == nil {
		delete(s.byName, name)
	}
}

func (s *store) list() []*corev1.Pod {
	if s.names == nil {
		s.names = slices.Sorted(maps.Keys(s.byName))
	}
	pods := make([]*corev1.Pod, len(s.names))
	for i, name := range s.names {
		pods[i] = s.byName[name]
	}
	return pods
}

func isActive(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil &&
		(pod.Status.Phase == corev1.PodPending || pod.Status.Phase == corev1.PodRunning)
}
