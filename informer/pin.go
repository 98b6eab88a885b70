package informer

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A pin is the one version at which all sources of a union take their first list. Lists from different moments could
// each miss an object that moved in between, and the informer would report that it had synced without it.
type pin struct {
	// needed is set if there are several filters.
	needed bool

	// version holds one value, empty until it has been chosen. Taking it is the lock, which is held across a request.
	version chan version
}

func (s *source) needsPin() (needs bool) {
	s.locked(func(u *union) { needs = u.pin.needed && s.listed == "" })
	return needs
}

func (p *pin) get(ctx context.Context, s *source) (string, error) {
	v := <-p.version
	defer func() { p.version <- v }()
	if v == "" {
		_, list, err := s.union.client.page(ctx, s.namespace, metav1.ListOptions{Limit: 1})
		if err != nil {
			return "", err
		}
		v = version(list.ResourceVersion)
	}
	return string(v), nil
}

// renew replaces a version that has expired while some source could not list: by the one that the others have all
// reached since, or failing that by the present.
func (p *pin) renew(u *union, old version) {
	u.mu.Lock()
	reached := u.position()
	u.mu.Unlock()

	v := <-p.version
	if v == old {
		if v = ""; old.before(reached) {
			v = reached
		}
	}
	p.version <- v
}
