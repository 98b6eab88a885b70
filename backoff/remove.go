package backoff

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// prune offers all finished pods for deletion but the last to end, which it returns.
func (p *pass) prune(d *Decision) (kept []*member) {
	keep := *p.opts.KeepFinished
	if len(p.pods.finished) <= keep {
		return p.pods.finished
	}
	type ending struct {
		*member
		at int64
	}
	endings := make([]ending, len(p.pods.finished))
	for i, m := range p.pods.finished {
		endings[i] = ending{m, m.endedAt().Unix()}
	}
	partition(endings, keep, func(a, b ending) int {
		if a.at != b.at {
			return cmp.Compare(b.at, a.at)
		}
		return newerFirst(a.member, b.member)
	})
	for _, e := range endings[:keep] {
		kept = append(kept, e.member)
	}
	d.Delete = make([]*corev1.Pod, len(endings)-keep)
	for i, e := range endings[keep:] {
		d.Delete[i] = e.pod
	}
	return kept
}

// shed offers the unfinished pods that are not wanted. They keep their places until they are seen to go.
func (p *pass) shed(d *Decision) {
	var surplus []*member
	for _, m := range p.pods.active {
		if p.superseded(m) {
			surplus = append(surplus, m)
		}
	}
	if excess := len(p.pods.active) - len(surplus) - int(p.in.Replicas); excess > 0 {
		candidates := make([]candidate, 0, len(p.pods.active))
		for _, m := range p.pods.active {
			if !p.superseded(m) {
				candidates = append(candidates, p.appraise(m))
			}
		}
		partition(candidates, excess, func(a, b candidate) int {
			if c := cmp.Or(cmp.Compare(a.progress, b.progress), cmp.Compare(a.cost, b.cost)); c != 0 {
				return c
			}
			return newerFirst(a.member, b.member)
		})
		for _, c := range candidates[:excess] {
			surplus = append(surplus, c.member)
		}
	}

	p.ledger.replace(leaving, old)
	for _, m := range surplus {
		d.Surplus = append(d.Surplus, m.pod)
		if slot := p.ledger.slot(m.serial); slot != nil {
			*slot = leaving
		}
	}
}

// superseded reports whether m was made from an earlier template and is getting nowhere. It would otherwise hold its
// place for ever, however the template was mended.
func (p *pass) superseded(m *member) bool {
	switch {
	case !m.outdated || m.ready:
		return false
	case m.trouble == stuck || m.reason == corev1.PodReasonUnschedulable:
		return true
	case !m.idle():
		return false
	}
	// A volume that cannot be mounted looks like a slow start, so only time tells.
	if slot := p.ledger.slot(m.serial); slot != nil {
		if born, _ := p.ledger.born(*slot); born.Add(proven).After(p.now) {
			p.review = earliest(p.review, born.Add(proven))
			return false
		}
	}
	return true
}

type candidate struct {
	*member
	progress, cost int32
}

func (p *pass) appraise(m *member) candidate {
	c := candidate{member: m}
	switch slot := p.ledger.slot(m.serial); {
	case slot != nil && *slot == leaving:
		// Its delete may be on the way. To pick another now, as a late cache shows pods changing, would lose both.
	case m.pod.Spec.NodeName == "" && m.pod.Status.Phase != corev1.PodRunning:
		c.progress = 1
	case m.pod.Status.Phase != corev1.PodRunning:
		c.progress = 2
	case !m.ready:
		c.progress = 3
	default:
		c.progress = 4
	}
	if text, ok := m.pod.Annotations[corev1.PodDeletionCost]; ok {
		cost, _ := strconv.ParseInt(text, 10, 32) // The server admits only valid ones.
		c.cost = int32(cost)
	}
	return c
}

func newerFirst(a, b *member) int {
	// Serial numbers order the pods of one second.
	if c := cmp.Or(b.pod.CreationTimestamp.Compare(a.pod.CreationTimestamp.Time), cmp.Compare(b.serial, a.serial)); c != 0 {
		return c
	}
	return cmp.Compare(a.pod.Name, b.pod.Name)
}

// partition moves the k least elements of s to its front, in expected linear time.
func partition[E any](s []E, k int, compare func(a, b E) int) {
	// The pivots are scattered by a fixed sequence, so that sorted input is no worse than any other.
	for seed := uint64(1); 0 < k && k < len(s); {
		if len(s) <= 12 {
			slices.SortFunc(s, compare)
			return
		}
		seed = seed*6364136223846793005 + 1442695040888963407
		pivot := s[(seed>>33)%uint64(len(s))]
		less, i, greater := 0, 0, len(s)
		for i < greater {
			switch c := compare(s[i], pivot); {
			case c < 0:
				s[less], s[i] = s[i], s[less]
				less, i = less+1, i+1
			case c > 0:
				greater--
				s[greater], s[i] = s[i], s[greater]
			default:
				i++
			}
		}
		if k <= less {
			s = s[:less]
		} else {
			s, k = s[greater:], k-greater
		}
	}
}
