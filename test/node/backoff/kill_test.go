//go:build node

package backoff

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/test/backoff/pool"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
)

const namespaceVariable = "EVENKEEL_POOL_NAMESPACE"

// TestController is the process that [killedAtRandom] kills.
func TestController(t *testing.T) {
	namespace := os.Getenv(namespaceVariable)
	if namespace == "" {
		t.Skip("this is run as a process of its own, to be killed")
	}
	t.Fatal(pool.Run(t.Context(), node.Config(t), namespace))
}

// killUntil starts one controller after another, and kills each within 40 ms of its first write, until done.
func (r *run) killUntil(what string, random *rand.Rand, done func() bool) (kills int) {
	r.t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !done(); kills++ {
		if time.Now().After(deadline) {
			r.t.Fatalf("waiting for %s: %+v", what, r.Pool().Status)
		}
		version := r.Pool().ResourceVersion
		controller := exec.CommandContext(r.t.Context(), os.Args[0], "-test.run=^TestController$")
		controller.Env = append(os.Environ(), namespaceVariable+"="+r.Namespace)
		r.Must(controller.Start())
		kube.Eventually(r.t, what, func() bool { return r.Pool().ResourceVersion != version || done() })
		time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond))))
		r.Must(controller.Process.Kill())
		_ = controller.Wait() // It reports the signal.
	}
	return kills
}

// killedAtRandom takes a pool of workers through good work, bad work and a scale-down. No controller lives for long.
func killedAtRandom(t *testing.T) {
	t.Parallel()
	const replicas = 4
	random := rand.New(rand.NewPCG(1, 2))
	r := newRun(t, replicas, shell(t, corev1.RestartPolicyNever, "true"))
	state := func() backoff.State { return r.Pool().Status.Pods.State }

	start := time.Now()
	kills := r.killUntil("work to be done", random, func() bool { return len(r.Created()) >= 4*replicas })
	made, took := len(r.Created()), time.Since(start)
	if limit := replicas*2 + int(took/(10*time.Second/replicas)); made > limit || state().Probe > 0 {
		t.Errorf("%d workers in %v, want at most %d and no probing: %+v", made, took, limit, state())
	}

	r.Edit(func(spec *pool.Spec) { spec.Template.Spec = shell(t, corev1.RestartPolicyNever, "false") })
	kills += r.killUntil("the second probe", random, func() bool { return state().Probe >= 3 })
	doomed := len(r.Created()) - made
	if doomed > 5*replicas {
		t.Errorf("%d doomed workers before the second probe", doomed)
	}

	r.Edit(func(spec *pool.Spec) { spec.Template.Spec = server(t) })
	kills += r.killUntil("full strength", random, func() bool { return r.Pool().Status.Pods.Ready == replicas })

	made = len(r.Created())
	r.Edit(func(spec *pool.Spec) { spec.Replicas = 1 })
	kills += r.killUntil("the scale-down", random, func() bool { return r.Pool().Status.Pods.Ready == 1 })
	if active, _ := r.Active(); active != 1 || len(r.Created()) != made {
		t.Errorf("the scale-down left %d pods, and made %d", active, len(r.Created())-made)
	}
	t.Logf("%d kills; %d pods, %d of them doomed", kills, made, doomed)
}
