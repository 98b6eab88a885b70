// Package byname finds a container's status, wherever it is in its list.
package byname

import corev1 "k8s.io/api/core/v1"

// searchLimit is the longest list that is cheaper to search than to index.
const searchLimit = 24

// Statuses finds entries of one status list. Finding them all takes linear time, and no allocation for a short list.
type Statuses struct {
	List []corev1.ContainerStatus

	index map[string]int // Built by the first search of a long list.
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
