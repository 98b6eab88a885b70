// Package byname finds a container's status, wherever it is in its list.
package byname

import (
	"sort"

	corev1 "k8s.io/api/core/v1"
)

// searchLimit is the longest list that is cheapest to search from end to end.
const searchLimit = 12

// Statuses finds entries of one status list. Finding them all takes near linear time, and no allocation if the list is
// short, or is complete and sorted by name as the kubelet writes it.
type Statuses struct {
	List []corev1.ContainerStatus

	index map[string]int // Built when a binary search of a long list first fails.
}

// Index returns the position of the named container's status, or -1. The position guess is tried first.
func (s *Statuses) Index(name string, guess int) int {
	if guess < len(s.List) && s.List[guess].Name == name {
		return guess
	}
	if len(s.List) <= searchLimit {
		for i := range s.List {
			if s.List[i].Name == name {
				return i
			}
		}
		return -1
	}
	if s.index == nil {
		i := sort.Search(len(s.List), func(i int) bool { return s.List[i].Name >= name })
		if i < len(s.List) && s.List[i].Name == name {
			return i
		}
		s.index = make(map[string]int, len(s.List))
		for i := range s.List {
			s.index[s.List[i].Name] = i
		}
	}
	if i, ok := s.index[name]; ok {
		return i
	}
	return -1
}

// Find is like [Statuses.Index], but returns the status, or nil.
func (s *Statuses) Find(name string, guess int) *corev1.ContainerStatus {
	if i := s.Index(name, guess); i >= 0 {
		return &s.List[i]
	}
	return nil
}
