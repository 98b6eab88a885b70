package backoff_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

func TestExponential(t *testing.T) {
	custom := backoff.Exponential{Initial: time.Second, Factor: 2, Max: time.Minute, Jitter: new(0.5)}
	for _, c := range []struct {
		policy backoff.Exponential
		streak backoff.Streak
		want   time.Duration
	}{
		{streak: backoff.Streak{}, want: 5 * time.Second},
		{streak: backoff.Streak{Probes: 3}, want: 135 * time.Second},
		{streak: backoff.Streak{Probes: math.MaxInt32}, want: 270 * time.Second},
		{streak: backoff.Streak{Probes: 9, Lifetime: time.Minute}, want: 222 * time.Second},
		{custom, backoff.Streak{Probes: 3, Random: 0.5}, 6 * time.Second},
		{custom, backoff.Streak{Probes: 9, Lifetime: 2 * time.Minute}, 30 * time.Second},
		{custom, backoff.Streak{Random: 0.9}, time.Second},
		{backoff.Exponential{Jitter: new(0.0)}, backoff.Streak{Random: 0.9}, 5 * time.Second},
		{backoff.Exponential{Max: 2 * time.Second}, backoff.Streak{}, 2 * time.Second},
		{backoff.Exponential{Initial: time.Hour}, backoff.Streak{Probes: 5}, time.Hour},
	} {
		_, err := backoff.New(backoff.Options{Policy: c.policy})
		if got := c.policy.Pace(c.streak).Delay; got != c.want || err != nil {
			t.Errorf("%+v after %+v: %v, want %v; New: %v", c.policy, c.streak, got, c.want, err)
		}
	}
}

func TestInvalidOptions(t *testing.T) {
	doubling := backoff.PolicyFunc(func(s backoff.Streak) backoff.Pace {
		return backoff.Pace{Delay: time.Second << s.Probes, Survival: time.Minute}
	})
	for _, c := range []struct {
		want string
		opts backoff.Options
	}{
		{"Factor is 0.5", backoff.Options{Policy: backoff.Exponential{Factor: 0.5}}},
		{"Factor is NaN", backoff.Options{Policy: backoff.Exponential{Factor: math.NaN()}}},
		{"Jitter is 1", backoff.Options{Policy: &backoff.Exponential{Jitter: new(1.0)}}},
		{"Initial is -1s", backoff.Options{Policy: backoff.Exponential{Initial: -time.Second}}},
		{"Max is 1m0s, want at least Initial", backoff.Options{Policy: backoff.Exponential{Initial: time.Hour, Max: time.Minute}}},
		{"Max is 48h", backoff.Options{Policy: backoff.Exponential{Max: 48 * time.Hour}}},
		{"Survival is 1ms", backoff.Options{Policy: backoff.Exponential{Survival: time.Millisecond}}},
		{"after 17 probes, Delay is 36h", backoff.Options{Policy: doubling}},
		{"Delay is 0s", backoff.Options{Policy: backoff.PolicyFunc(func(backoff.Streak) backoff.Pace { return backoff.Pace{} })}},
		{"is a nil backoff.PolicyFunc", backoff.Options{Policy: backoff.PolicyFunc(nil)}},
		{"is a nil *backoff.Exponential", backoff.Options{Policy: (*backoff.Exponential)(nil)}},
		{"Burst is -1", backoff.Options{Burst: -1}},
		{"Turnover is -1s", backoff.Options{Turnover: -time.Second}},
		{"KeepFinished is -1", backoff.Options{KeepFinished: new(-1)}},
		{"NewBudget", backoff.Options{Budget: &backoff.Budget{}}},
	} {
		if _, err := backoff.New(c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestAPolicyThatGoesWrongLaterNeitherFloodsNorGivesUp(t *testing.T) {
	for answer, want := range map[time.Duration]time.Duration{-time.Hour: time.Second, math.MaxInt64: 24 * time.Hour} {
		b := newBench(t, backoff.Options{Policy: backoff.PolicyFunc(func(s backoff.Streak) backoff.Pace {
			if s.Reason == "OutOfcpu" {
				return backoff.Pace{Delay: answer}
			}
			return backoff.Exponential{}.Pace(s)
		})}, 5)
		reject(b.create(0)...)
		if d := b.decide(0); d.Create != 0 || d.RequeueAfter != want {
			t.Errorf("for a delay of %v: %+v", answer, d)
		}
	}
}

func TestParentsThatFailTogetherProbeApart(t *testing.T) {
	waits := map[time.Duration]bool{}
	for _, key := range strings.Split("abcdefghij", "") {
		b := newBench(t, backoff.Options{}, 1)
		b.Key = key
		reject(b.create(0)...)
		waits[b.decide(0).RequeueAfter] = true
	}
	if len(waits) != 10 {
		t.Errorf("10 parents wait for %v", waits)
	}
}
