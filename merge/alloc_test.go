//go:build !race

package merge_test

import (
	"fmt"
	"testing"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// The race detector makes sync.Pool forget at random.
func TestUnchangedPlanAllocatesNothing(t *testing.T) {
	m := newMerger(merge.Options{})
	desired := read(fmt.Sprintf(inPod, `
		tolerations: [{key: a}, {key: b}], volumes: [{name: v, configMap: {name: c}}],
		affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}, {topologyKey: b}]}},
		containers: [{name: app, image: registry.test/app:1, args: [a], env: [{name: A}, {name: A, value: b}],
			ports: [{containerPort: 1}], resources: {limits: {cpu: 1000m, memory: 1Gi}, requests: {cpu: 0.1, memory: 0.5Gi}}}]`))
	live := plan(t, m, nil, desired).Object()
	if n := testing.AllocsPerRun(100, func() { must(merge.Plan(m, live, desired)) }); n > 0 {
		t.Errorf("got %v allocations", n)
	}
}
