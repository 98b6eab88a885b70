// Plot prints docs/backoff.svg: pods created over time, by package backoff and by a ReplicaSet.
//
// The left panel is the run on a real node that test/node/backoff recorded in flood.json. The right one is simulated.
package main

import (
	_ "embed" // For flood.json.
	"encoding/json"
	"fmt"
	"log"
	"math"
	"time"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	sim "github.com/evenkeel-k8s/evenkeel/internal/backoffsim"
)

//go:embed flood.json
var flood []byte

func main() {
	svg, err := plot()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(svg)
}

func plot() (string, error) {
	var recorded struct{ Backoff, ReplicaSet []time.Duration } // In milliseconds.
	if err := json.Unmarshal(flood, &recorded); err != nil {
		return "", fmt.Errorf("reading flood.json: %w", err)
	}
	for _, times := range [][]time.Duration{recorded.Backoff, recorded.ReplicaSet} {
		for i := range times {
			times[i] *= time.Millisecond
		}
	}
	top := 400 * math.Ceil(float64(len(recorded.ReplicaSet))/400)

	const cure = 45 * time.Minute
	w := sim.NewWorld(1)
	throttle, err := backoff.New(backoff.Options{Clock: w})
	if err != nil {
		return "", err
	}
	fate := func() sim.Fate {
		if w.Elapsed() >= cure {
			return sim.Fate{}
		}
		return sim.Fate{End: sim.Rejected, After: 100 * time.Millisecond}
	}
	ours, theirs := w.Evenkeel(throttle, 10, fate), w.ReplicaSet(10, fate)
	w.Run(time.Hour)

	return draw(panel{
		title: "On a real node: the first minute", unit: time.Second, unitName: "seconds",
		ticks:  []float64{0, top / 4, top / 2, top * 3 / 4, top},
		height: func(pods float64) float64 { return pods / top },
		ours:   recorded.Backoff, theirs: recorded.ReplicaSet,
	}, panel{
		title: "Simulated: an hour, on a log scale", unit: time.Minute, unitName: "minutes", cure: cure,
		ticks:  []float64{1, 10, 100, 1000, 10_000, 100_000},
		height: func(pods float64) float64 { return math.Log10(max(pods, 1)) / 5 },
		ours:   ours.Created, theirs: theirs.Created,
	}), nil
}
