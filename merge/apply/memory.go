package apply

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
)

// noteLife is how long a note is kept without being used. It outlasts the longest backoff.
const noteLife = 30 * time.Minute

// note is what an Applier remembers of an object between passes. A restart loses it.
type note struct {
	// The cache lacked the object, so a read should come before a create.
	hidden bool
	// The hash of a patch that the cache led to, and that the server's copy of that version did not need.
	// The cache drops fields, then, so a read should come before any other patch.
	needless uint64
	// The spec.replicas of an object that was deleted in order to be recreated.
	replicas   *int64
	replicasOf types.UID // its parent's
	// The hash of changes that are known to wait for the object's deletion.
	waiting uint64

	fight fight
	used  time.Time
}

// memory holds notes. Only objects that were patched, or that the cache misrepresents, have one.
type memory struct {
	clock clock.PassiveClock
	seed  maphash.Seed // random, so that a hash says nothing of a Secret's value

	mu    sync.Mutex // guards the rest
	notes map[key]note
	swept time.Time
}

func (m *memory) recall(k key) note {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, ok := m.notes[k]
	if !ok || m.clock.Since(n.used) > noteLife {
		delete(m.notes, k)
		return note{}
	}
	n.used = m.clock.Now()
	m.notes[k] = n
	return n
}

// edit changes a note. The maps and slices of a note are replaced, never changed, since recall hands them out.
func (m *memory) edit(k key, change func(*note)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock.Now()
	if now.Sub(m.swept) > noteLife/2 || m.notes == nil {
		kept := map[key]note{} // a map does not shrink
		maps.DeleteFunc(m.notes, func(_ key, n note) bool { return now.Sub(n.used) > noteLife })
		maps.Copy(kept, m.notes)
		m.notes, m.swept = kept, now
	}
	n := m.notes[k]
	if change(&n); !n.hidden && n.needless == 0 && n.waiting == 0 && n.replicas == nil && n.fight.written == nil {
		delete(m.notes, k)
		return
	}
	n.used = now
	m.notes[k] = n
}

// remember changes the object's note, unless this is a dry run.
func (c *child) remember(change func(*note)) {
	if !c.dryRun {
		c.memory.edit(c.Ref.key(), change)
	}
}

// noteMisleading follows a read that showed no write to be needed. A cache that is merely behind earns no note.
func (c *child) noteMisleading() {
	if sameVersion(c.observed, c.current) {
		c.remember(func(n *note) { n.needless = c.cachedPatch })
	}
}
