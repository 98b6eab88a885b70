package selector

import (
	"slices"
	"sync"
)

// negatives holds the selectors that require no label, which a tree cannot tell apart. Such a selector matches unless
// the label set has something that it bans: a key, or a key with one value. Bans are numbered, so that a query looks
// up each of its labels once and then compares only numbers.
type negatives[K comparable] struct {
	seats  []seat[K] // without gaps
	byKey  table[string, *keyBans]
	lastID uint64
}

type seat[K comparable] struct {
	key   K
	bans  []uint64 // sorted
	entry *entry[K]
}

// keyBans are the bans on one key. There is at least one.
type keyBans struct {
	whole   ban
	byValue table[string, ban]
}

// A ban has an id while it has users. Ids start at 1 and are never reused.
type ban struct {
	id    uint64
	users int
}

func (n *negatives[K]) insert(e *entry[K]) {
	s := seat[K]{key: e.key, entry: e}
	use := func(b ban) ban {
		if b.users++; b.users == 1 {
			n.lastID++
			b.id = n.lastID
		}
		s.bans = append(s.bans, b.id)
		return b
	}
	for _, t := range e.terms {
		bans := n.byKey.m[t.key]
		if bans == nil {
			bans = &keyBans{}
		}
		if t.closed {
			bans.whole = use(bans.whole)
		}
		for _, value := range t.values {
			bans.byValue.put(value, use(bans.byValue.m[value]))
		}
		n.store(t.key, bans)
	}
	slices.Sort(s.bans)
	e.seat, n.seats = len(n.seats), append(n.seats, s)
}

func (n *negatives[K]) remove(e *entry[K]) {
	for _, t := range e.terms {
		bans := n.byKey.m[t.key]
		if bans == nil {
			continue // An empty notin bans nothing.
		}
		if t.closed {
			bans.whole.users--
		}
		for _, value := range t.values {
			if b := bans.byValue.m[value]; b.users > 1 {
				bans.byValue.put(value, ban{b.id, b.users - 1})
			} else {
				bans.byValue.remove(value)
			}
		}
		n.store(t.key, bans)
	}
	n.seats[len(n.seats)-1].entry.seat = e.seat
	n.seats = swapRemove(n.seats, e.seat)
}

func (n *negatives[K]) store(key string, bans *keyBans) {
	if bans.whole.users > 0 || len(bans.byValue.m) > 0 {
		n.byKey.put(key, bans)
	} else {
		n.byKey.remove(key)
	}
}

// match adds the keys whose selectors match set.
func (n *negatives[K]) match(set map[string]string, found *results[K], spare *sync.Pool) {
	if len(n.seats) > 8+len(set) { // Enough to pay for a pass over set.
		n.matchByBans(set, found.overflow(spare))
		return
	}
	for i := range n.seats {
		if s := &n.seats[i]; s.entry.matches(set, 0) {
			found.add(s.key, spare)
		}
	}
}

func (n *negatives[K]) matchByBans(set map[string]string, found *[]K) {
	broken := make([]uint64, 0, 64)
	var filter [16]uint64 // has bit id%1024 for each in broken
	note := func(b ban) {
		if b.users > 0 {
			broken = append(broken, b.id)
			filter[b.id/64%16] |= 1 << (b.id % 64)
		}
	}
	for key, value := range set {
		if bans := n.byKey.m[key]; bans != nil {
			note(bans.whole)
			note(bans.byValue.m[value])
		}
	}

	keys := *found
seats:
	for i := range n.seats {
		s := &n.seats[i]
		if len(s.bans) > 8*len(broken) { // A long notin, or nothing to look for.
			for _, id := range broken {
				if _, banned := slices.BinarySearch(s.bans, id); banned {
					continue seats
				}
			}
		} else {
			for _, id := range s.bans {
				if filter[id/64%16]&(1<<(id%64)) != 0 && slices.Contains(broken, id) {
					continue seats
				}
			}
		}
		keys = append(keys, s.key)
	}
	*found = keys
}
