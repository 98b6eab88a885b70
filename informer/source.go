package informer

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// A source is one filter's watch of one namespace, or of all. It is the store of that watch's reflector, and turns
// what the reflector reports into facts and doubts for the union.
type source struct {
	union     *union
	filter    *Filter
	namespace string
	// dropped is closed when the source is no longer part of the union.
	dropped chan struct{}

	// untried is set on one source of a union that may need reads, until it has shown that it may list. Only its
	// reflector uses it.
	untried bool

	// union.mu guards these.
	position version // All that matched up to here has been reported.
	listed   version // The version of the last list.
	watched  bool    // A watch has been accepted.
	ready    bool
}

// locked calls f with the union's lock held, unless the source has been dropped.
func (s *source) locked(f func(u *union)) {
	s.union.mu.Lock()
	defer s.union.mu.Unlock()
	if closed(s.dropped) {
		return
	}
	f(s.union)
	// A cache that can list but not watch would look synced and never change.
	if s.listed != "" && s.watched {
		s.markReady()
	}
}

func (s *source) markReady() {
	if s.ready {
		return
	}
	s.ready = true
	if s.union.unready--; s.union.unready == 0 {
		close(s.union.ready)
	}
}

func versionOf(obj Object) version { return version(obj.GetResourceVersion()) }

// Add implements [cache.ReflectorStore].
func (s *source) Add(item any) error { return s.Update(item) }

// Update implements [cache.ReflectorStore].
func (s *source) Update(item any) error {
	obj := item.(Object)
	s.locked(func(u *union) {
		s.position = versionOf(obj)
		u.observe(obj, s.position, s)
	})
	return nil
}

// Delete implements [cache.ReflectorStore]. The item has the object's old content and the version of the change.
// It alone has not been transformed, since the transform may remove what shows that the object is gone.
func (s *source) Delete(item any) error {
	obj := item.(Object)
	name, gone := cache.MetaObjectToName(obj), !s.filter.leavable() || finalized(obj)
	d := &doubt{at: versionOf(obj)}
	var err error
	d.last, err = s.union.prepare(obj) // If this fails, handlers get the cached state.
	s.locked(func(u *union) {
		s.position = d.at
		switch e := u.entry(name); {
		case e == nil || !e.known.before(d.at):
		case gone:
			u.unlist(name, d, d.at, nil)
		default:
			u.raise(name, d)
		}
	})
	return err
}

// finalized reports whether the server would answer any write to obj by deleting it. Pods go through this state
// unless a finalizer holds them. Namespaces are left out: they have finalizers outside their metadata.
func finalized(obj Object) bool {
	grace := obj.GetDeletionGracePeriodSeconds()
	return grace != nil && *grace == 0 && obj.GetDeletionTimestamp() != nil &&
		len(obj.GetFinalizers()) == 0 && obj.GetNamespace() != ""
}

// Replace implements [cache.ReflectorStore].
func (s *source) Replace(items []any, resourceVersion string) error {
	at := version(resourceVersion)
	s.union.noteGap()
	s.locked(func(u *union) {
		if at.before(s.position) {
			s.rewind(at)
		}
		s.position, s.listed = at, at
		present := make(sets.Set[cache.ObjectName], len(items))
		for _, item := range items {
			obj := item.(Object)
			present.Insert(cache.MetaObjectToName(obj))
			u.observe(obj, at, s)
		}
		leavable := s.filter.leavable()
		for name, e := range u.entriesIn(s.namespace) {
			switch {
			case e.holder != s || present.Has(name) || !e.known.before(at):
			case leavable:
				u.raise(name, &doubt{at: at})
			default:
				u.unlist(name, u.doubts[name], at, nil)
			}
		}
		u.pruneAbsent()
	})
	return nil
}

// noteGap tells keepers of a list. That precedes its effect, so whoever sees the effect waits for their sweep.
func (u *union) noteGap() {
	for _, w := range u.wards() {
		w.noteGap()
	}
}

// rewind forgets what is known from after a version, because the server has been restored from a backup. Otherwise
// the new history would be ignored as old until it had overtaken the lost one.
func (s *source) rewind(to version) {
	u := s.union
	for name, e := range u.entriesIn(s.namespace) {
		if d := u.doubts[name]; to.before(e.known) || d != nil && to.before(d.at) {
			e.known = ""
			delete(u.doubts, name)
			u.raise(name, &doubt{at: to})
		}
	}
	for name, at := range u.absent {
		if to.before(at) {
			delete(u.absent, name)
		}
	}
}

// Bookmark implements [cache.ReflectorBookmarkStore].
func (s *source) Bookmark(resourceVersion string) error {
	s.locked(func(u *union) {
		s.position = later(s.position, version(resourceVersion))
		if len(u.absent) > 0 {
			u.pruneAbsent()
		}
	})
	return nil
}

// Resync implements [cache.ReflectorStore]. The informer on top of the union does its own.
func (*source) Resync() error { return nil }
