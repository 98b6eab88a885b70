package backoff

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/oneline"
)

const (
	// settle is how long a new pod must last to earn credit, when nothing is amiss.
	settle = 5 * time.Second
	// proven is the age from which being deleted or drained is no failure.
	proven = 30 * time.Second
	// horizon is the age from which no end is held against new pods. Replacing such pods at once makes no flood.
	horizon = 2 * time.Minute
	// expiry is how long a pod may stay unseen before its create is tried again.
	expiry = time.Minute
	// maxLapses is how many times it is tried under the same name.
	maxLapses = 5
	// maxSends is how many times creates are sent without that wait, if it is not known whether they were.
	maxSends = 4

	// growth is the credit that a pod earns by lasting. Creation widens as long as more than one pod in growth lasts,
	// which is why a bad node does not stall the rest.
	growth = 5
	// wary is the number of strikes from which new pods must outlive those that failed.
	wary       = 4
	maxStrikes = 10
)

// Reasons for failures that leave no pod to diagnose.
const (
	reasonFailedCreate = "FailedCreate"
	reasonVanished     = "Vanished"
	reasonNeverSeen    = "NeverSeen"
)

// A tally is what became of the ledger's pods since the last state.
type tally struct {
	appeared, ended int
	survivors       int // New pods that have just shown that they work.
	worked          int // Pods that had shown it before, and have now finished their work.
	lost            int // Proven pods that have ended.
	young           int // Pods that ended before they were proven, whether well or badly.
	revoked         int // Pods that failed after earning credit.
}

// observe compares the ledger with the pods, and draws the consequences.
func (p *pass) observe() {
	var t tally
	members, lastBar := p.pods.bySlot(&p.ledger), p.bar()
	for i, m := range members {
		slot := &p.ledger.slots[i]
		if m != nil && (*slot == pending || *slot == awaited || *slot == lapsed) {
			if *slot == awaited {
				p.Awaited = stored(p.now) // A cache that is catching up gets more time.
			}
			*slot = p.ledger.cohort(p.now, p.Since.Time)
			t.appeared++
		}
	}
	for i, m := range members {
		slot := &p.ledger.slots[i]
		if m != nil && !m.ended {
			continue
		}
		if born, live := p.ledger.born(*slot); live {
			if t.ended == 0 && !p.Short {
				// Names left over from before a scale-down must not be taken in place of one that lapses now.
				p.ledger.replace(lapsed, closed)
			}
			p.judge(&t, m, born, lastBar)
			if *slot = closed; m == nil {
				*slot = lapsed // It may only have dropped out of the cache.
			}
		} else if *slot == leaving {
			if *slot = closed; len(p.pods.active) < int(p.in.Replicas) {
				t.young++ // A template that keeps changing must not churn pods without bound.
			}
		}
	}
	p.news = p.news || t.appeared > 0

	// Pods outside the ledger are missed by their number alone.
	if missed := max(int(p.Active)+t.appeared-t.ended-len(p.pods.active), 0); p.now.Sub(p.ledger.overflow) >= horizon {
		t.lost += missed
	} else {
		t.young += missed
	}

	p.resend()
	p.expire()
	p.reward(&t, p.try(members))
	if t.young > 0 {
		p.rest(t.young)
	}
}

// judge counts the end of a pod that was first seen at born. It has vanished if m is nil.
func (p *pass) judge(t *tally, m *member, born time.Time, bar time.Duration) {
	t.ended++
	age, recent := p.now.Sub(born), !born.Before(p.Since.Time)
	if m != nil && m.succeeded {
		switch {
		case age >= horizon && (p.Probe == 0 || !recent):
			t.lost++
			return
		case recent && !m.outdated && (age < bar || p.Probe > 0):
			t.survivors++
		default:
			t.worked++
		}
		t.young++
		return
	}

	removed, limit := m == nil || m.removed(), max(horizon, bar)
	if removed {
		limit = max(proven, bar)
	}
	// A pod that waited long for a node has not proved that it can run on one.
	justStarted := !removed && m.pod.Status.StartTime != nil && p.now.Sub(m.pod.Status.StartTime.Time) < horizon
	if age >= limit && !justStarted {
		t.lost++
		return
	}
	if p.Probe == 0 {
		t.young++
	}
	if m == nil && !recent || m != nil && m.outdated {
		return
	}
	if !removed {
		if age >= bar {
			t.revoked++
		}
		// The pod may have ended long before this pass, while the controller was down.
		if lifetime, ok := m.lifetime(); ok && lifetime < age-3*settle {
			age = lifetime + 3*settle
		}
	}
	p.strike(age)
	p.blame(m)
}

// strike counts a failure. A late one counts twice, to undo what the pod did by lasting.
func (p *pass) strike(lifetime time.Duration) {
	p.Strikes++
	if lifetime >= settle {
		p.Strikes++
	} else if p.Probe > 0 {
		p.LifetimeSeconds /= 2
	}
	p.Strikes = min(p.Strikes, maxStrikes)
	p.LifetimeSeconds = max(p.LifetimeSeconds, int32(min(lifetime, horizon).Round(time.Second)/time.Second))
}

func (p *pass) blame(m *member) {
	if m == nil {
		p.Reason, p.Message = reasonVanished, "a new pod disappeared"
		return
	}
	d := Diagnose(m.pod)
	p.Reason, p.Message = oneline.Of(d.Reason, maxReason), d.Message
}

func (p *pass) forgive() {
	p.Strikes, p.LifetimeSeconds, p.Probe, p.Reason, p.Message = 0, 0, 0, "", ""
}

// bar returns how long a new pod must last.
func (p *pass) bar() time.Duration {
	switch {
	case p.Probe > 0:
		return max(p.pace().Survival, outlive(p.lifetime()))
	case p.Strikes >= wary:
		return max(settle, outlive(p.lifetime()))
	}
	return settle
}

// try finds the pods that are still on trial, and returns how many have reached the bar since the last state.
func (p *pass) try(members []*member) (passed int) {
	p.onTrial, p.verdict = 0, time.Time{}
	bar := p.bar()
	for i, m := range members {
		born, _ := p.ledger.born(p.ledger.slots[i])
		if born.IsZero() || born.Before(p.Since.Time) || m.outdated {
			continue
		}
		if due := born.Add(bar); due.After(p.now) {
			p.onTrial++
			p.verdict = earliest(p.verdict, due)
		} else if due.After(p.Time.Time) {
			passed++
		}
	}
	return passed
}

// reward turns good outcomes into credit.
func (p *pass) reward(t *tally, passed int) {
	credit := int(p.Credit) + passed*growth
	if !p.Short {
		// Credit that was not needed is not hoarded for a later scale-up, which may meet another cluster.
		credit = min(credit, p.reserve())
	}
	credit += t.survivors * growth
	good := passed + t.survivors
	if p.Probe == 0 {
		credit, good = credit+t.worked, good+t.worked
	}
	credit = max(credit-t.revoked*growth, 0)
	p.earned = max(credit-int(p.Credit), 0)
	p.Credit = int32(min(credit, 1<<30))
	p.Owed = int32(min(int(p.Owed)+t.lost, int(p.in.Replicas)))

	if good == 0 {
		return
	}
	lastBar := p.bar()
	if p.Strikes -= int32(min(good, int(p.Strikes))); p.Strikes == 0 || p.Probe > 0 {
		p.forgive()
	}
	if p.bar() != lastBar {
		p.try(p.pods.bySlot(&p.ledger))
	}
}

// resend frees the unseen pods to be asked for again at no cost, if the controller that saved the state may not have
// sent its creates: it was killed, or took a write that succeeded for lost. Until then, Sending stays set.
func (p *pass) resend() {
	switch unseen := p.ledger.unseen(); {
	case p.Sending == 0:
	case unseen == 0 || p.Sending >= maxSends:
		p.Sending = 0
	case !p.now.Before(p.Created.Add(pause)):
		p.ledger.replace(pending, lapsed)
		p.ledger.replace(awaited, lapsed)
		p.Owed += int32(unseen)
		p.sent, p.Sending, p.Awaited = p.Sending, 0, metav1.MicroTime{}
	}
}

// expire gives up waiting for pods that have not appeared.
func (p *pass) expire() {
	n := p.ledger.count(awaited)
	if n == 0 || p.now.Before(p.Awaited.Add(expiry)) {
		return
	}
	if p.Lapses++; p.Lapses < maxLapses {
		p.ledger.replace(awaited, lapsed)
	} else {
		p.ledger.replace(awaited, closed)
		p.Lapses = 0
	}
	p.Awaited, p.news = metav1.MicroTime{}, true
	if p.Strikes == 0 {
		p.Credit += int32(n) // The likeliest cause is a cache that has stalled.
	}
	p.strike(0)
	// A refusal says more, and is the likely cause if it could not be saved this time.
	if p.Reason != reasonFailedCreate {
		p.Reason, p.Message = reasonNeverSeen, "a pod that was asked for did not appear"
	}
}

// await starts the wait for the pending pods, once the last wait is over.
func (p *pass) await() {
	if p.ledger.count(awaited) > 0 {
		return
	}
	if !p.Awaited.IsZero() {
		p.Awaited, p.Lapses = metav1.MicroTime{}, 0
	}
	if p.ledger.count(pending) > 0 {
		p.ledger.replace(pending, awaited)
		p.Awaited = stored(p.now)
	}
}

// refuse counts a failed create. The serial numbers are its own and those of the creates that were not tried.
func (p *pass) refuse(serials []int64, err error) {
	for _, serial := range serials {
		if slot := p.ledger.slot(serial); slot != nil && (*slot == pending || *slot == awaited) {
			*slot = lapsed // Even the first may exist, if only the answer was lost.
		}
	}
	// A couple of quick tries ride out a hiccup. After those, a full quota gets probes like any other cause.
	const tries = 2
	if p.Probe == 0 && p.Strikes == 0 {
		p.Credit = tries
	} else if p.Probe == 0 {
		p.Credit = min(p.Credit+int32(len(serials)-1), tries)
	}
	p.Owed, p.Refused, p.news = 0, stored(p.now), true
	p.strike(0)
	p.Reason, p.Message = reasonFailedCreate, oneline.Of(err.Error(), maxMessage)
}
