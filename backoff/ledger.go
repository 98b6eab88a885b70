package backoff

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// window is how many of the newest pods are followed one by one. Older ones are only counted.
	window = 1024
	// maxCohorts is how many different ages the ledger tells apart.
	maxCohorts = 12
)

// The letters of a ledger. A pod's end is counted when its letter stops being that of a live pod, and so only once.
const (
	closed      = '.' // It has ended and been counted, or was never ours.
	pending     = 'P' // It was asked for and has not been seen.
	awaited     = 'W' // The same, and it lapses a minute after State.Awaited.
	lapsed      = 'L' // It is not seen but may exist, so the next create takes its name.
	leaving     = 'X' // It was offered for deletion, so its end is no failure.
	old         = 'O' // It is live, and too old for its age to matter.
	firstCohort = 'a' // It is live, and was first seen at cohorts[letter-firstCohort].
)

// A ledger follows the pods with the serial numbers from next-len(slots) to next-1.
type ledger struct {
	next     int64
	slots    []byte
	cohorts  []metav1.MicroTime // Oldest first.
	overflow time.Time          // When the youngest live pod that was pushed out was first seen.
}

// openLedger keeps s.Cohorts, and reports whether s held a well-formed ledger.
func openLedger(s *State) (ledger, bool) {
	l := ledger{next: s.Next, cohorts: s.Cohorts, overflow: s.Overflow.Time}
	run := 0
	for _, c := range []byte(s.Ledger) {
		if '0' <= c && c <= '9' && run <= window {
			run = run*10 + int(c-'0')
			continue
		}
		known := c == closed || c == pending || c == awaited || c == lapsed || c == leaving || c == old ||
			c >= firstCohort && int(c-firstCohort) < len(l.cohorts)
		if run = max(run, 1); !known || len(l.slots)+run > window {
			return ledger{}, false
		}
		for ; run > 0; run-- {
			l.slots = append(l.slots, c)
		}
	}
	return l, run == 0 && l.first() >= 0
}

func (l *ledger) store(s *State) {
	var text []byte
	for rest := bytes.TrimLeft(l.slots, string(closed)); len(rest) > 0; {
		run := 1
		for run < len(rest) && rest[run] == rest[0] {
			run++
		}
		if run > 1 {
			text = strconv.AppendInt(text, int64(run), 10)
		}
		text, rest = append(text, rest[0]), rest[run:]
	}
	s.Next, s.Ledger, s.Cohorts, s.Overflow = l.next, string(text), l.cohorts, stored(l.overflow)
}

func (l *ledger) first() int64 { return l.next - int64(len(l.slots)) }

// slot returns nil if serial is outside the ledger.
func (l *ledger) slot(serial int64) *byte {
	if serial < l.first() || serial >= l.next {
		return nil
	}
	return &l.slots[serial-l.first()]
}

func (l *ledger) count(letter byte) int { return bytes.Count(l.slots, []byte{letter}) }

func (l *ledger) unseen() int { return l.count(pending) + l.count(awaited) }

func (l *ledger) replace(from, to byte) {
	for i, letter := range l.slots {
		if letter == from {
			l.slots[i] = to
		}
	}
}

// born returns when the pod with this letter was first seen: the zero time if it is old, and false if it is not live.
func (l *ledger) born(letter byte) (time.Time, bool) {
	if letter >= firstCohort {
		return l.cohorts[letter-firstCohort].Time, true
	}
	return time.Time{}, letter == old
}

// cohort returns the letter for pods that are first seen now. They join the last cohort if it began within a second,
// and not before since.
func (l *ledger) cohort(now, since time.Time) byte {
	if n := len(l.cohorts); n == 0 || now.Sub(l.cohorts[n-1].Time) >= time.Second || l.cohorts[n-1].Time.Before(since) {
		l.cohorts = append(l.cohorts, stored(now))
	}
	return firstCohort + byte(len(l.cohorts)-1)
}

// extend adds n closed slots, and pushes out the oldest if they no longer fit.
func (l *ledger) extend(n int64) {
	l.next += n
	l.slots = append(l.slots, bytes.Repeat([]byte{closed}, int(min(n, window)))...)
	out := max(len(l.slots)-window, 0)
	for _, letter := range l.slots[:out] {
		if born, _ := l.born(letter); born.After(l.overflow) {
			l.overflow = born
		}
	}
	l.slots = l.slots[out:]
}

// room returns how many pods can be asked for before one that is unseen would be pushed out.
func (l *ledger) room() int {
	spare := bytes.IndexAny(l.slots, string([]byte{pending, awaited, lapsed}))
	if spare < 0 {
		spare = len(l.slots)
	}
	return l.count(lapsed) + window - len(l.slots) + spare
}

// issue enters n pods, at most room, as pending, and returns their serial numbers. Lapsed numbers go first.
func (l *ledger) issue(n int) []int64 {
	serials := make([]int64, 0, n)
	for i, letter := range l.slots {
		if letter == lapsed && len(serials) < n {
			serials = append(serials, l.first()+int64(i))
		}
	}
	fresh := l.next
	for l.extend(int64(n - len(serials))); fresh < l.next; fresh++ {
		serials = append(serials, fresh)
	}
	for _, serial := range serials {
		*l.slot(serial) = pending
	}
	return serials
}

// compact brings the cohorts within maxCohorts. Those first seen before ancient become old. Then those nearest in age
// are joined, and take the younger age; but never across bar, since pods would then reach it twice.
func (l *ledger) compact(now, ancient time.Time, bar time.Duration) {
	for i := len(l.cohorts) - 1; i >= 0; i-- {
		if l.cohorts[i].Time.Before(ancient) || l.count(firstCohort+byte(i)) == 0 {
			l.dissolve(i, old)
		}
	}
	if l.overflow.Before(ancient) {
		l.overflow = time.Time{}
	}
	for len(l.cohorts) > maxCohorts {
		best, least := 0, math.Inf(1)
		for i := range len(l.cohorts) - 1 {
			older, younger := now.Sub(l.cohorts[i].Time), now.Sub(l.cohorts[i+1].Time)
			if ratio := float64(older+time.Second) / float64(younger+time.Second); ratio < least && (older < bar || younger >= bar) {
				best, least = i, ratio
			}
		}
		l.dissolve(best, firstCohort+byte(best+1))
	}
	if len(l.cohorts) == 0 {
		l.cohorts = nil
	}
}

// dissolve removes cohort i, after giving its pods the letter into.
func (l *ledger) dissolve(i int, into byte) {
	l.replace(firstCohort+byte(i), into)
	for j, letter := range l.slots {
		if letter > firstCohort+byte(i) {
			l.slots[j]--
		}
	}
	l.cohorts = slices.Delete(l.cohorts, i, i+1)
}
