package informer

import (
	"iter"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// version is a point in one resource's history. The empty version precedes all others.
type version string

func (v version) before(w version) bool {
	if v == "" || w == "" {
		return w != ""
	}
	order, _ := resourceversion.CompareResourceVersion(string(v), string(w)) // Sources refuse malformed versions.
	return order < 0
}

func later(v, w version) version {
	if v.before(w) {
		return w
	}
	return v
}

// A union merges the watches of one resource into one history.
//
// Nothing orders two watches, so each fact about a name comes with the version at which it was true, and a fact that
// is no newer than what is known is ignored. A watch's DELETED is seldom such a fact: it says only that the object
// does not match that watch. It raises a doubt, which a newer fact from any watch, or else a read, settles.
type union struct {
	resource schema.GroupResource
	client   client
	// wards returns those who bring back the resource's objects when they lose a label.
	wards func() []*ward
	// events carries the merged history. It is written with mu held, which keeps it in order.
	events chan watch.Event
	// doubted wakes the goroutine that settles doubts.
	doubted chan struct{}
	// ready is closed when each source has listed and begun to watch.
	ready  chan struct{}
	health health
	pin    pin

	// These are set before the union runs.
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext
	stopped   <-chan struct{}

	// mu guards all that follows, and the state of the sources.
	mu      sync.Mutex
	filters []*Filter
	// sources are by namespace. Those under "" cover all.
	sources map[string][]*source
	// unready counts the sources that ready waits for.
	unready int
	// entries are the listed objects, by namespace and name.
	entries map[string]map[string]*entry
	// absent says when a name was known not to be listed, for as long as some source could still say otherwise.
	absent map[cache.ObjectName]version
	// absentLimit is the size at which absent is next pruned.
	absentLimit int
	// doubts has only names that are in entries.
	doubts map[cache.ObjectName]*doubt
	// publishing is set once the informer has taken its first list.
	publishing bool
}

// entry is a listed object.
type entry struct {
	object Object
	// known is the latest version at which object is known to have been current.
	known version
	// holder matched the object then, and so will report whatever happens to it next.
	holder *source
}

// doubt is a sign that a listed object may have left or gone.
type doubt struct {
	// at is the version from which a fact settles the doubt.
	at version
	// last is the state in which a watch saw the object go, or nil after a relist.
	last Object
	// notBefore delays the next read.
	notBefore time.Time
	// current is set by a fake client, whose events need no read.
	current Object
}

// departure is the object of a published delete. Handlers never see it: see [dispatcher].
type departure struct {
	Object
	// unseen is set when no watch saw the object go, so that Object may not be its final state.
	unseen bool
	// current is set if the object still exists.
	current Object
}

func newUnion(resource schema.GroupResource, c client, filters []*Filter) *union {
	u := &union{
		resource: resource,
		client:   c,
		events:   make(chan watch.Event, 256),
		doubted:  make(chan struct{}, 1),
		ready:    make(chan struct{}),
		onError:  cache.DefaultWatchErrorHandler,
		filters:  filters,
		sources:  map[string][]*source{},
		entries:  map[string]map[string]*entry{},
		absent:   map[cache.ObjectName]version{},
		doubts:   map[cache.ObjectName]*doubt{},
	}
	probed := false
	add := func(f *Filter, namespaces []string) {
		for _, namespace := range namespaces {
			s := &source{union: u, filter: f, namespace: namespace, dropped: make(chan struct{})}
			s.untried = f.leavable() && !probed
			probed = probed || s.untried
			u.sources[namespace] = append(u.sources[namespace], s)
			u.unready++
		}
	}
	if c.fake {
		add(unfiltered(), namespacesOf(filters...))
	} else {
		for _, f := range filters {
			add(f, namespacesOf(f))
		}
		u.pin = pin{needed: len(filters) > 1, version: make(chan version, 1)}
		u.pin.version <- ""
	}
	if u.unready == 0 {
		close(u.ready)
	}
	return u
}

// covering returns the sources that can report objects of a namespace. The caller holds mu, as for all that follows.
func (u *union) covering(namespace string) []*source {
	if namespace == "" || len(u.sources[namespace]) == 0 {
		return u.sources[""]
	}
	if len(u.sources[""]) == 0 {
		return u.sources[namespace]
	}
	return slices.Concat(u.sources[""], u.sources[namespace])
}

func (u *union) allSources() iter.Seq[*source] {
	return func(yield func(*source) bool) {
		for _, sources := range u.sources {
			for _, s := range sources {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// entriesIn yields the entries of a namespace, or of all. The one in hand may be removed.
func (u *union) entriesIn(namespace string) iter.Seq2[cache.ObjectName, *entry] {
	scope := u.entries
	if namespace != "" {
		scope = map[string]map[string]*entry{namespace: u.entries[namespace]}
	}
	return func(yield func(cache.ObjectName, *entry) bool) {
		for namespace, entries := range scope {
			for name, e := range entries {
				if !yield(cache.NewObjectName(namespace, name), e) {
					return
				}
			}
		}
	}
}

func (u *union) entry(name cache.ObjectName) *entry { return u.entries[name.Namespace][name.Name] }

// position returns the version that all sources with a list have reached.
func (u *union) position() version {
	var least version
	for s := range u.allSources() {
		if s.position != "" && (least == "" || s.position.before(least)) {
			least = s.position
		}
	}
	return least
}

// observe records that at a version obj was current and matched holder.
func (u *union) observe(obj Object, at version, holder *source) {
	name := cache.MetaObjectToName(obj)
	e := u.entry(name)
	if e == nil && !u.absent[name].before(at) || e != nil && !e.known.before(at) {
		return
	}
	u.list(name, obj, at, holder)
}

// list is observe for a fact that is known to be news.
func (u *union) list(name cache.ObjectName, obj Object, at version, holder *source) {
	e, d := u.entry(name), u.doubts[name]
	switch {
	case e == nil:
		if u.entries[name.Namespace] == nil {
			u.entries[name.Namespace] = map[string]*entry{}
		}
		e = &entry{object: obj}
		u.entries[name.Namespace][name.Name] = e
		delete(u.absent, name)
		u.publish(watch.Added, obj)
	case e.object.GetUID() != obj.GetUID():
		u.publish(watch.Deleted, e.departure(d, nil))
		e.object = obj
		u.publish(watch.Added, obj)
	case e.object.GetResourceVersion() != obj.GetResourceVersion() || u.client.fake:
		e.object = obj
		u.publish(watch.Modified, obj)
	}
	e.known, e.holder = at, holder
	if d != nil && !at.before(d.at) {
		delete(u.doubts, name)
	}
}

func (e *entry) departure(d *doubt, current Object) *departure {
	seen := d != nil && d.last != nil && d.last.GetUID() == e.object.GetUID() && !versionOf(d.last).before(versionOf(e.object))
	// The event has old content under the new version. An Update built from it would revert an object that still exists.
	if seen && current == nil {
		return &departure{Object: d.last}
	}
	return &departure{Object: e.object, unseen: !seen, current: current}
}

// unlist records that at a version the object matched no filter. current is nil if it no longer existed.
func (u *union) unlist(name cache.ObjectName, d *doubt, at version, current Object) {
	u.publish(watch.Deleted, u.entry(name).departure(d, current))
	delete(u.doubts, name)
	delete(u.entries[name.Namespace], name.Name)
	if len(u.entries[name.Namespace]) == 0 {
		delete(u.entries, name.Namespace)
	}
	if !u.passed(name.Namespace, at) {
		u.absent[name] = at
		if len(u.absent) > u.absentLimit {
			u.pruneAbsent()
		}
	}
}

// passed reports whether no source can still report an object of the namespace at or before a version.
func (u *union) passed(namespace string, at version) bool {
	return !slices.ContainsFunc(u.covering(namespace), func(s *source) bool { return s.position.before(at) })
}

func (u *union) pruneAbsent() {
	kept := map[cache.ObjectName]version{}
	for name, at := range u.absent {
		if !u.passed(name.Namespace, at) {
			kept[name] = at
		}
	}
	u.absent, u.absentLimit = kept, 2*len(kept)+64
}

// raise puts a listed object in doubt, unless it is in a later doubt already.
func (u *union) raise(name cache.ObjectName, d *doubt) {
	if old := u.doubts[name]; old != nil {
		if d.at.before(old.at) {
			return
		}
		if d.last == nil {
			d.last = old.last
		}
	}
	u.doubts[name] = d
	signal(u.doubted)
}

func (u *union) publish(event watch.EventType, obj Object) {
	if !u.publishing {
		return
	}
	select {
	case u.events <- watch.Event{Type: event, Object: obj}:
	case <-u.stopped:
	}
}

// drop stops the sources of the filters that match, and doubts what only they vouch for.
func (u *union) drop(matches func(*Filter) bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	before := len(u.filters)
	if u.filters = slices.DeleteFunc(slices.Clone(u.filters), matches); len(u.filters) == before {
		return
	}
	if u.client.fake {
		for name, e := range u.entriesIn("") {
			if u.doubts[name] == nil && matchLocally(u.filters, e.object) == nil {
				u.raise(name, &doubt{at: e.known, current: e.object})
			}
		}
		return
	}
	for namespace, sources := range u.sources {
		u.sources[namespace] = slices.DeleteFunc(slices.Clone(sources), func(s *source) bool {
			if matches(s.filter) {
				close(s.dropped)
				s.markReady()
				u.health.set(s, nil)
			}
			return closed(s.dropped)
		})
	}
	for name, e := range u.entriesIn("") {
		if closed(e.holder.dropped) {
			u.raise(name, &doubt{at: e.known})
		}
	}
}
