package apply

import (
	"encoding/json"
	"hash/maphash"
	"maps"
	"time"

	"github.com/evenkeel-k8s/evenkeel/internal/requeue"
)

// Drift is repaired at once, until the same repair has been made freeRepeats times. Then the waits between repairs
// double from firstWait to longestWait. After calmAfter without one, the count starts again.
const (
	freeRepeats = 3
	firstWait   = 2 * time.Second
	longestWait = 5 * time.Minute
	calmAfter   = 2 * longestWait
)

// fight is the history of our patches to one object, which shows whether they last.
type fight struct {
	written edits // the latest value that we gave to each path
	repeats int   // patches that only wrote again what was written
	last    time.Time
	futile  bool // the server itself undoes them, in a way that cannot go into the record

	// The version that was read in order to name the rivals.
	version string
	rivals  []string
}

// edits holds, by the hash of a path, the hash of the value that a patch gives it.
type edits map[uint64]uint64

// mostEdits bounds what is kept of earlier patches.
const mostEdits = 256

func (m *memory) editsOf(patch []byte) edits {
	var operations []struct {
		Op, Path string
		Value    json.RawMessage
	}
	_ = json.Unmarshal(patch, &operations) // we wrote it
	e := edits{}
	for _, op := range operations {
		if op.Op != "test" && op.Path != "/metadata/resourceVersion" {
			e[maphash.String(m.seed, op.Path)] = maphash.Bytes(m.seed, op.Value)
		}
	}
	return e
}

// repeatsAll reports whether each of the edits has been made before. A change to desired, or drift in another field,
// has not.
func (f *fight) repeatsAll(e edits) bool {
	for path, value := range e {
		if f.written[path] != value {
			return false
		}
	}
	return true
}

// add notes edits as the latest.
func (f *fight) add(e edits, now time.Time) {
	if len(f.written) <= mostEdits {
		all := make(edits, len(f.written)+len(e))
		maps.Copy(all, f.written)
		maps.Copy(all, e)
		e = all
	}
	f.written, f.last, f.version = e, now, ""
}

// wait returns how long the next repeat is held back.
func (f *fight) wait(now time.Time) time.Duration {
	if f.repeats < freeRepeats {
		return 0
	}
	return max(0, min(firstWait<<min(f.repeats-freeRepeats, 10), longestWait)-now.Sub(f.last))
}

func (f *fight) reason() Reason {
	if f.futile {
		return ReasonRewritten
	}
	return ReasonContested
}

// holdBack reports whether a patch is known to be needless, or must wait, and if so completes the result.
func (c *child) holdBack(patch []byte) (held bool, err error) {
	n := c.memory.recall(c.Ref.key())
	if !c.live {
		if c.cachedPatch = maphash.Bytes(c.memory.seed, patch); c.cachedPatch == n.needless {
			c.settle()
			return true, nil
		}
		if n.needless != 0 {
			return false, errUnconfirmed
		}
	}
	f := &n.fight
	wait := f.wait(c.opts.Clock.Now())
	if f.futile && c.policy.Strategy == Recreate { // another object would fare no better
		wait = longestWait
	}
	if wait == 0 || !f.repeatsAll(c.memory.editsOf(patch)) {
		return false, nil
	}
	if version := c.current.GetResourceVersion(); version == "" || version != f.version {
		if !c.live { // the cache may be behind, or lack managedFields
			return false, errUnconfirmed
		}
		f.rivals = c.rivalsIn(c.current)
		c.remember(func(n *note) { n.fight.version, n.fight.rivals = version, f.rivals })
	}
	if c.set(Skipped, f.reason()); !f.futile {
		c.Rivals = append([]string(nil), f.rivals...)
	}
	c.RequeueAfter = requeue.Soonest(c.RequeueAfter, wait)
	return true, nil
}

// noteWrite follows a patch to before that the server accepted, or a recreation in its stead.
func (c *child) noteWrite(before Object, patch []byte) {
	e, now, contested := c.memory.editsOf(patch), c.opts.Clock.Now(), false
	c.remember(func(n *note) {
		f := &n.fight
		if now.Sub(f.last) > calmAfter {
			*f = fight{}
		}
		if f.futile = false; f.repeatsAll(e) {
			f.repeats++
			contested = f.repeats >= freeRepeats
		}
		f.add(e, now)
	})
	if contested && c.Action == Updated {
		c.Reason, c.Rivals = ReasonContested, c.rivalsIn(before)
	}
}

// noteFutile follows a write after which the object needs this patch at once.
func (c *child) noteFutile(patch []byte) {
	e, now := c.memory.editsOf(patch), c.opts.Clock.Now()
	c.remember(func(n *note) {
		n.fight.add(e, now)
		n.fight.futile, n.fight.repeats = true, max(n.fight.repeats, freeRepeats)
		c.RequeueAfter = requeue.Soonest(c.RequeueAfter, n.fight.wait(now))
	})
}
