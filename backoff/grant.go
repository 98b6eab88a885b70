package backoff

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionThrottled is the type of the condition that is true while creation is slowed. Its message says until when,
// and gives the last failure. Its reason is one of:
//
//   - SlowStart: more pods are made once the newest have lasted a little;
//   - BackingOff: new pods or creates have failed, and the next try is not yet due;
//   - Probing: a single pod is showing whether the cause has passed;
//   - OutOfBudget: other parents are ahead in the shared [Budget];
//   - Turnover: pods end faster than [Options.Turnover] lets them be replaced;
//   - NotThrottled, when the condition is false.
const ConditionThrottled = "CreationThrottled"

const (
	reasonSlowStart   = "SlowStart"
	reasonBackingOff  = "BackingOff"
	reasonProbing     = "Probing"
	reasonOutOfBudget = "OutOfBudget"
	reasonTurnover    = "Turnover"
)

const (
	// pause is the wait after a create that failed, or that may not have been sent.
	pause = 2 * time.Second
	// amnesty is how long a parent must have wanted no pod for its failures to be forgotten.
	amnesty = 10 * time.Minute
	// maxProbe keeps State.Probe from overflowing.
	maxProbe = 1 << 30
)

// A hold is why no more pods are made, and until when. It is zero if nothing is held back.
type hold struct {
	reason string
	until  time.Time
}

// grant decides how many pods to create, and enters them in the ledger.
func (p *pass) grant(d *Decision) hold {
	missing := max(int(p.in.Replicas)-len(p.pods.active)-p.ledger.unseen(), 0)
	if missing > 0 && !p.Short && p.now.Sub(p.Time.Time) >= amnesty {
		p.forgive()
	}
	allowed, h := p.allowance(missing)
	owed := min(int(p.Owed), missing)
	n := min(missing, owed+allowed, p.ledger.room())

	if n > 0 && p.Sending > 0 {
		n, h = 0, hold{reasonSlowStart, p.Created.Add(pause)}
	}
	if until := p.Refused.Add(pause); n > 0 && until.After(p.now) {
		n, h = 0, hold{reasonBackingOff, until}
	}
	if resting, until := p.resting(); n > 0 && n > missing-resting {
		n, h = max(missing-resting, 0), hold{reasonTurnover, until}
	}
	if retries := n - owed - p.earned; retries > 0 && p.Strikes > 0 && p.opts.Budget != nil {
		var turn time.Time
		if d.retries, turn = p.opts.Budget.take(p.in.Key, p.Created.Time, retries, p.in.Now); d.retries < retries {
			n, h = n-retries+d.retries, hold{reasonOutOfBudget, turn}
		}
	}

	if n > 0 {
		d.Create, d.serials = n, p.ledger.issue(n)
		p.Created, p.news = stored(p.now), true
		if p.Probe > 0 && n > owed {
			p.Probe = min(p.Probe+1, maxProbe)
		}
	}
	missing -= n
	p.Owed = int32(max(owed-n, 0))
	p.Credit = int32(min(max(int(p.Credit)-max(n-owed, 0), 0), missing+p.reserve()))

	switch trying := p.onTrial+p.ledger.unseen() > 0; {
	case p.Probe > 0 && trying:
		return hold{reasonProbing, p.verdict}
	case missing == 0:
		return hold{}
	case h.reason == "":
		return hold{reasonSlowStart, p.verdict}
	}
	return h
}

// allowance returns how many pods the outcomes so far justify. If it is time to wait for a probe, it says so.
func (p *pass) allowance(missing int) (int, hold) {
	trying := p.onTrial + p.ledger.unseen()
	if p.Probe == 0 {
		if p.Strikes == 0 {
			p.Credit = max(p.Credit, int32(min(p.opts.Burst-trying, missing))-p.Owed)
		}
		if p.Credit > 0 || trying > 0 || missing == 0 || p.Owed > 0 {
			return int(p.Credit), hold{}
		}
		p.Probe, p.Since = 1, stored(p.now)
	}
	p.Credit = 0
	if trying > 0 || p.Owed > 0 {
		return 0, hold{}
	}
	if due := p.Created.Add(p.pace().Delay); due.After(p.now) {
		return 0, hold{reasonBackingOff, due}
	}
	return 1, hold{}
}

// reserve is the credit that is kept beyond need, so that an odd failure is made good at once.
func (p *pass) reserve() int { return min(p.opts.Burst, int(p.in.Replicas)) }

func (p *pass) pace() Pace {
	pace := p.opts.Policy.Pace(Streak{
		Probes:   int(p.Probe) - 1,
		Lifetime: p.lifetime(),
		Reason:   p.Reason,
		Random:   float64(draw(p.in.Key, -int64(p.Probe))>>11) / (1 << 53),
	})
	return Pace{Delay: min(max(pace.Delay, minPace), maxPace), Survival: min(max(pace.Survival, minPace), maxPace)}
}

// step is each replica's share of the turnover time.
func (p *pass) step() time.Duration {
	return max((p.opts.Turnover / time.Duration(max(p.in.Replicas, 1))).Truncate(time.Microsecond), time.Microsecond)
}

// rest charges for n pods that ended young. It is a token bucket as large as the workload, kept as one time.
func (p *pass) rest(n int) {
	from := p.now.Add(-p.opts.Turnover)
	if p.Rested.After(from) {
		from = p.Rested.Time
	}
	cost := time.Duration(min(n, 2*int(p.in.Replicas))) * p.step()
	p.Rested = stored(earliest(from.Add(cost), p.now.Add(p.opts.Turnover)))
}

// resting returns how many places may not be filled yet, and when to look again. A large workload frees a place every
// few milliseconds, so it waits for the next whole second and fills several for one write.
func (p *pass) resting() (int, time.Time) {
	left, step := p.Rested.Sub(p.now), p.step()
	if left <= 0 {
		return 0, time.Time{}
	}
	n := (left + step - 1) / step
	next := p.Rested.Add(-(n - 1) * step)
	return int(n), earliest(next.Add(time.Second-1).Truncate(time.Second), p.Rested.Time)
}

func (p *pass) condition(h hold) metav1.Condition {
	c := metav1.Condition{Type: ConditionThrottled, Status: metav1.ConditionTrue, Reason: h.reason}
	if h.until.IsZero() {
		h.until = p.Awaited.Add(expiry)
	}
	until := deadline(h.until)
	switch {
	case h.reason == "":
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, "NotThrottled", "No pod is held back."
		return c
	case h.reason == reasonBackingOff:
		c.Message = "New pods fail, so the next is held back until " + until + "."
	case h.reason == reasonOutOfBudget:
		c.Message = "Many workloads are failing, so this one waits for its turn until " + until + "."
	case h.reason == reasonTurnover:
		c.Message = "Pods end soon after they start, so the next is held back until " + until + "."
	case p.verdict.IsZero():
		c.Message = "Waiting until " + until + " at the latest for new pods to appear."
	default:
		c.Message = "Waiting until " + until + " to see whether new pods last."
	}
	if p.Reason != "" {
		c.Message += " Last failure: " + p.Reason + ": " + p.Message
	}
	return c
}
