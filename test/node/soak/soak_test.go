//go:build node

// Package soak runs examples/operator on a real node while things go wrong around it.
package soak

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
	"github.com/evenkeel-k8s/evenkeel/test/internal/operator"
)

var (
	length = flag.Duration("soak", 45*time.Second, "how long the disturbances go on; each kind happens however short this is")
	seed   = flag.Uint64("seed", 1, "the seed of the disturbances")
)

// A soak is one run. Only the test's goroutine uses it.
type soak struct {
	*operator.Site
	t       *testing.T
	random  *rand.Rand
	process *operator.Process
	witness *witness
	// specs holds what each lasting pool asks for now.
	specs map[string]operator.Spec
	// spells has an entry for each template that a pool has had, under the value of its spellLabel.
	spells map[string]*spell
	// done counts the disturbances by kind.
	done map[string]int
	// outage is when the API server was killed, and when it was ready again.
	outage [2]time.Time
}

func TestSoak(t *testing.T) {
	dir := os.Getenv("EVENKEEL_CLUSTER_DIR")
	if dir == "" {
		t.Skip("the soak restarts the API server and reads its audit log, so it needs the throwaway cluster")
	}
	config, namespace := node.Config(t), node.Namespace(t)
	node.Inject(t, namespace, injector(t))
	s := &soak{
		Site: operator.Install(t, config, namespace, filepath.Join(dir, "audit.log")),
		t:    t, random: rand.New(rand.NewPCG(*seed, 0)),
		specs: map[string]operator.Spec{}, spells: map[string]*spell{}, done: map[string]int{},
	}
	s.witness = newWitness(t, config, namespace)
	checkForeign := s.createForeign()
	s.process = s.Start()

	// A killed process shows no leak, so the kills come first. The last process is warmed up, and then measured at
	// rest before and after half of the soak.
	s.storm(*length*4/10, kills, mishaps)
	s.storm(*length/10, mishaps)
	before := s.rest()
	s.storm(*length/4, mishaps)
	s.outage[0] = time.Now()
	node.RestartAPIServer(t)
	s.outage[1] = time.Now()
	s.storm(*length/4, mishaps)
	after := s.rest()

	s.checkGrowth(before, after)
	// A new process cannot know that a name is taken until a create is refused.
	writes := s.writesDuring(func() {
		s.restart(func() {})
		s.process.AwaitPasses(len(s.specs))
		s.process.Poke()
	})
	if len(writes) > 1 || len(writes) == 1 && (writes[0].Action() != "create configmaps" || writes[0].ObjectRef.Name != taken) {
		t.Errorf("writes after a restart at rest: %v", writes)
	}
	checkForeign()
	s.checkRequests()
	s.checkPace()
	s.checkOutcomes()
	t.Logf("disturbances: %v", s.done)
}

// storm sets the pools to work, and deals out the disturbances in shuffled rounds, one a second. It ends after d, or
// after the first round if that is later.
func (s *soak) storm(d time.Duration, decks ...[]disturbance) {
	s.setSpecs(s.busySpecs())
	var deck []disturbance
	for _, more := range decks {
		deck = append(deck, more...)
	}
	pace := time.NewTicker(time.Second)
	defer pace.Stop()
	for i, end := 0, time.Now().Add(d); i < len(deck) || time.Now().Before(end); i++ {
		if i%len(deck) == 0 {
			s.random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		<-pace.C
		next := deck[i%len(deck)]
		next.cause(s)
		s.done[next.name]++
	}
}

// rest lets the workers at hand do their work, and then gives every pool work that never ends. It waits for all to
// converge, checks that nothing more is written, and measures the operator.
func (s *soak) rest() operator.Footprint {
	s.await("each kind of sidecar to be stopped", s.witness.unstopped)
	start := time.Now()
	s.dropPassingPools()
	s.setSpecs(s.idleSpecs())
	s.await("the pools to converge", s.divergence)
	s.t.Logf("converged in %v", time.Since(start).Round(time.Second))
	writes := s.writesDuring(func() {
		for range 20 {
			s.process.Poke()
		}
	})
	if len(writes) > 0 {
		s.t.Errorf("writes at rest: %v", writes)
	}
	return s.process.Footprint()
}

// await waits until obstacle, which says what is in the way, returns nothing. The soak keeps editing the same field
// of a child, which apply takes for a rival and may leave for five minutes, so the deadline is longer than that.
func (s *soak) await(what string, obstacle func() string) {
	s.t.Helper()
	pace := time.NewTicker(250 * time.Millisecond)
	defer pace.Stop()
	for deadline := time.Now().Add(6 * time.Minute); ; <-pace.C {
		if last := obstacle(); last == "" {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("waiting for %s: %s", what, last)
		}
	}
}
