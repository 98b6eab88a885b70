//go:build node

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/test/internal/operator"
)

type disturbance struct {
	name  string
	cause func(*soak)
}

const (
	noLabels = `{"metadata":{"labels":null}}`
	// passing begins the names of the pools that come and go.
	passing = "passing"
)

var kills = []disturbance{
	{"kill", func(s *soak) { s.restart(func() {}) }},
	{"kill while it makes pods", func(s *soak) {
		s.process.AwaitPasses(len(s.specs))
		changes, err := s.Watch(s.t.Context(), operator.PoolList(), client.InNamespace(s.Namespace), client.MatchingFields{"metadata.name": steady})
		s.Must(err)
		defer changes.Stop()
		<-changes.ResultChan() // The pool as it is.
		s.deleteWorker(steady)
		select {
		case <-changes.ResultChan(): // The status is saved just before the pod is made.
		case <-time.After(time.Second):
		}
		s.restart(func() {})
	}},
	{"strip labels while it is down", func(s *soak) {
		s.restart(func() {
			s.stripWorker(steady)
			s.Edit(s.child(), noLabels)
		})
	}},
}

var mishaps = []disturbance{
	{"delete a worker", func(s *soak) { s.deleteWorker(pick(s, meshed, signalled, steady, taken)) }},
	{"delete a child", func(s *soak) { s.Must(client.IgnoreNotFound(s.Delete(s.t.Context(), s.child()))) }},
	{"edit children", func(s *soak) {
		meta := s.Meta(pick(s, meshed, steady, moody))
		s.Edit(&corev1.ConfigMap{ObjectMeta: meta}, `{"data":{"level":"edited"}}`)
		s.Edit(&corev1.Service{ObjectMeta: meta}, `{"spec":{"selector":{"`+operator.PoolLabel+`":"edited"}}}`)
	}},
	{"strip a worker's labels", func(s *soak) { s.stripWorker(pick(s, meshed, signalled, steady, moody)) }},
	{"strip a child's labels", func(s *soak) { s.Edit(s.child(), noLabels) }},
	{"change a config", func(s *soak) {
		name := pick(s, meshed, signalled, steady)
		spec := s.specs[name]
		spec.Config = map[string]string{"level": strconv.Itoa(s.random.IntN(100)), fmt.Sprint("key", s.random.IntN(3)): "value"}
		s.begin(name, spec)
	}},
	{"break or repair a template", func(s *soak) {
		spec := s.busySpecs()[moody]
		if s.specs[moody].Template.Labels[brokenLabel] == "" {
			spec = breakages[s.done["broken templates"]%len(breakages)](spec)
			s.done["broken templates"]++
		}
		s.begin(moody, spec)
	}},
	{"replace a passing pool", func(s *soak) {
		s.dropPassingPools()
		spec := s.spec(1, "sleep 4")
		spec.Template.Labels[spellLabel] = passing
		s.witness.allow(passing, 1)
		s.Must(s.CreatePool(fmt.Sprint(passing, "-", s.done["replace a passing pool"]), spec))
	}},
}

func pick[T any](s *soak, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *soak) restart(meanwhile func()) {
	s.process.Kill()
	meanwhile()
	s.process = s.Start()
}

// child returns one of the operator's ConfigMaps or Services.
func (s *soak) child() client.Object {
	meta := s.Meta(pick(s, meshed, signalled, steady, moody))
	return pick[client.Object](s, &corev1.ConfigMap{ObjectMeta: meta}, &corev1.Service{ObjectMeta: meta})
}

// worker returns an active pod of a pool, or nil. It draws one number either way, so that a seed means one sequence.
func (s *soak) worker(pool string) *corev1.Pod {
	pods, n := slices.DeleteFunc(s.Pods()[pool], func(pod *corev1.Pod) bool { return !active(pod) }), s.random.Int()
	if len(pods) == 0 {
		return nil
	}
	return pods[n%len(pods)]
}

func (s *soak) deleteWorker(pool string) {
	if pod := s.worker(pool); pod != nil {
		s.deletePod(pod)
	}
}

func (s *soak) stripWorker(pool string) {
	if pod := s.worker(pool); pod != nil {
		s.Edit(pod, noLabels)
	}
}

// dropPassingPools deletes the pools that come and go, which would show any memory that is kept for each pool.
func (s *soak) dropPassingPools() {
	for _, name := range slices.Sorted(maps.Keys(s.Pools())) {
		if _, lasting := s.specs[name]; !lasting {
			s.Must(client.IgnoreNotFound(s.Delete(s.t.Context(), s.PoolObject(name))))
		}
	}
}
