package dedup

import (
	"maps"
	"math"
	"runtime"
	"unsafe"
	"weak"
)

// key holds a value's length in its upper half, and a hash in the lower.
type key uint64

// unkeyed is the key of values too long to have one. They are not remembered.
const unkeyed key = 0

func keyOf(hash uint64, length int) key {
	if uint64(length) > math.MaxUint32 {
		return unkeyed
	}
	return key(length)<<32 | key(uint32(hash))
}

// table holds values of one type without keeping them alive. Its zero value is empty.
type table struct {
	entries map[key]weak.Pointer[byte]
	// peak is the most that entries has held. A map never gives memory back, so it is replaced when mostly empty.
	peak int
}

func (t *table) get(k key) unsafe.Pointer { return unsafe.Pointer(t.entries[k].Value()) }

func (t *table) put(k key, p unsafe.Pointer) {
	if t.entries == nil {
		t.entries = map[key]weak.Pointer[byte]{}
	}
	t.entries[k] = weak.Make((*byte)(p))
}

// prune drops the entries of collected values, if a sample shows that there are enough of them.
func (t *table) prune() {
	const sample = 64
	seen, dead := 0, 0
	for _, p := range t.entries {
		if p.Value() == nil {
			dead++
		}
		if seen++; seen == sample {
			break
		}
	}
	if dead <= seen/16 {
		return
	}
	t.peak = max(t.peak, len(t.entries))
	maps.DeleteFunc(t.entries, func(_ key, p weak.Pointer[byte]) bool { return p.Value() == nil })
	if len(t.entries) <= t.peak*3/4 {
		kept := make(map[key]weak.Pointer[byte], len(t.entries))
		maps.Copy(kept, t.entries)
		t.entries, t.peak = kept, len(kept)
	}
}

// large is the size from which a value gets a table entry when first seen. An entry takes about 40 bytes, so a
// smaller value has to be seen in two objects: data that never repeats then costs nothing.
const large = 256

// recent is a cache of small values in front of the tables. It is faster than they are, and it holds the first copy
// of a value until another object earns it an entry.
type recent [2048]struct {
	table *table
	key   key
	value unsafe.Pointer
	// object is the serial number of the object that brought the value.
	object  uint32
	entered bool
}

// memory decides what the tables hold.
type memory struct {
	tables []*table
	// recent is set during Pack. In between only idle refers to it, so the collector takes it, and what it holds.
	recent *recent
	idle   weak.Pointer[recent]
	// serial counts the objects packed.
	serial uint32
	// seen has fingerprints of small values, which outlast recent.
	seen [1 << 14]uint16
	// pruning is set while a prune is due after the next collection.
	pruning bool
}

// recall returns a value that may equal the one with this key and size, or nil.
func (m *memory) recall(t *table, k key, size int) unsafe.Pointer {
	if size >= large {
		return t.get(k)
	}
	r := &m.recent[k%key(len(m.recent))]
	if r.table == t && r.key == k {
		if !r.entered && r.object != m.serial {
			t.put(k, r.value)
			r.entered = true
		}
		return r.value
	}
	p := t.get(k)
	if p != nil {
		r.table, r.key, r.value, r.entered = t, k, p, true
	}
	return p
}

// remember offers a value that recall did not find.
func (m *memory) remember(t *table, k key, size int, p unsafe.Pointer) {
	if k == unkeyed {
		return
	}
	enter := size >= large
	if !enter {
		// The slot comes from other bits than in recent, so that two values seldom evict each other from both.
		slot, fingerprint := &m.seen[k/key(len(m.recent))%key(len(m.seen))], uint16(k^k>>16)
		enter, *slot = *slot == fingerprint, fingerprint
		r := &m.recent[k%key(len(m.recent))]
		r.table, r.key, r.value, r.object, r.entered = t, k, p, m.serial, enter
	}
	if enter {
		t.put(k, p)
	}
}

func (d *Deduper) begin() {
	d.serial++
	if d.recent = d.idle.Value(); d.recent == nil {
		d.recent = new(recent)
		d.idle = weak.Make(d.recent)
	}
}

func (d *Deduper) end() {
	d.recent = nil
	if !d.pruning {
		d.pruneAfterCollection()
	}
}

// pruneAfterCollection ties pruning to the collector, which alone knows when objects have gone: nobody tells a
// transform. It goes on while the tables hold anything, and does not keep d alive.
func (d *Deduper) pruneAfterCollection() {
	d.pruning = true
	runtime.AddCleanup(new(*byte), func(owner weak.Pointer[Deduper]) {
		d := owner.Value()
		if d == nil {
			return
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		left := 0
		for _, t := range d.tables {
			t.prune()
			left += len(t.entries)
		}
		if d.pruning = false; left > 0 {
			d.pruneAfterCollection()
		}
	}, weak.Make(d))
}
