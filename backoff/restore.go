package backoff

import "time"

// restore takes up the last state, and reports whether it could.
func (p *pass) restore() bool {
	if !p.in.State.usable() {
		return false
	}
	p.in.State.DeepCopyInto(&p.State)
	p.news = p.setClock(p.now, p.opts.Turnover)
	var ok bool
	if p.ledger, ok = openLedger(&p.State); !ok {
		return false
	}

	// Pods that the ledger has not issued show that a later state was lost. They were paid for from this one.
	if unknown := p.pods.newest + 1 - p.ledger.next; unknown > 0 {
		from := p.ledger.next
		p.ledger.extend(unknown)
		for i := range p.pods.all {
			if serial := p.pods.all[i].serial; serial >= from && p.ledger.slot(serial) != nil {
				*p.ledger.slot(serial) = pending
			}
		}
		p.Credit, p.Owed, p.Created = 0, 0, stored(p.now)
	}
	return true
}

// rebuild makes a state from the pods alone. If the last pods that were made have failed, it resumes probing, so that
// losing the state again and again does not bring burst after burst.
func (p *pass) rebuild(revision string) {
	p.State = State{Version: stateVersion, Time: stored(p.now), Revision: revision, Active: int32(len(p.pods.active))}
	p.ledger, p.news = ledger{}, true
	p.ledger.extend(p.pods.newest + 1)

	var lastGood time.Time
	for i := range p.pods.all {
		m := &p.pods.all[i]
		made := m.pod.CreationTimestamp.Time
		lasted := !m.ended && p.now.Sub(made) >= proven
		if (lasted || m.succeeded) && made.After(lastGood) {
			lastGood = made
		}
		switch slot := p.ledger.slot(m.serial); {
		case slot == nil || m.ended:
		case lasted:
			*slot = old
		default:
			*slot = p.ledger.cohort(p.now, p.now)
		}
	}

	var last *member
	for _, m := range p.pods.finished {
		if m.succeeded || m.outdated || !m.pod.CreationTimestamp.After(lastGood) {
			continue
		}
		lifetime, _ := m.lifetime()
		if lifetime >= horizon {
			continue
		}
		p.strike(lifetime)
		p.Probe = min(p.Probe+2, 10) // The few pods that were kept stand for more.
		if last == nil || newerFirst(m, last) < 0 {
			last = m
		}
	}
	if last != nil {
		p.blame(last)
		p.Since, p.Created = stored(p.now), stored(earliest(last.pod.CreationTimestamp.Time, p.now))
	}
}

// revise starts over for a new template. After failures it starts from one pod, since an edit is often not the cure.
func (p *pass) revise(revision string) {
	failing := p.Strikes > 0
	p.forgive()
	p.Revision, p.Since, p.Credit, p.news = revision, stored(p.now), 0, true
	if failing {
		p.Strikes, p.Owed = 1, max(p.Owed, 1)
	}
}
