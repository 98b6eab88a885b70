package backoffsim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

// Faults is what goes wrong around the controller. The zero value is a cluster that answers at once.
type Faults struct {
	// CacheDelay is the longest that a change takes to reach the controller's cache.
	CacheDelay time.Duration
	// LostWrite is the chance that a status write fails. Half of those reach the server all the same.
	LostWrite float64
	// Kill is the chance that the controller is killed straight after a status write, and after a batch's first create.
	// It is back within 5 seconds.
	Kill float64
	// Latency is how long each create takes. The world runs on meanwhile, so only one of its parents may have any.
	Latency time.Duration
}

// ReplicaSetLatency is the time between two creates at kube-controller-manager's default rate limit.
const ReplicaSetLatency = time.Second / 20

// Rough returns the faults under which the documented figures are taken.
func Rough() Faults { return Faults{CacheDelay: 2 * time.Second, LostWrite: 0.05, Kill: 0.01} }

// Status is the status of a [Parent].
type Status struct {
	Pods       backoff.Status     `json:"pods"`
	Conditions []metav1.Condition `json:"conditions"`
}

// Parent is a workload, its pods, and its controller.
type Parent struct {
	// Fate is asked about each create. It and Faults may be changed at any time.
	Fate func() Fate
	Faults

	Created    []time.Duration // When each pod was made.
	Requests   int             // Creates, whether or not they succeeded.
	Overshoots int             // Creates that took the active pods beyond the replicas.
	Peak       int             // The most active pods at once.
	Stopped    int             // Active pods that the controller deleted.
	Saves      int             // Status writes.
	Kills      int
	StateSize  int // The largest state, in bytes of JSON.

	world      *World
	name       string
	controller func() (time.Duration, error)

	server, cached   object
	pods, cachedPods store
	watch, podWatch  watch

	due      time.Duration // When the next pass is, or -1.
	down     time.Duration // When the controller is back.
	failures int           // Passes in a row that returned an error.
	busy     bool          // A pass is under way.
	dirty    bool          // Another fell due meanwhile.
}

// object is the parent as the server holds it.
type object struct {
	version  int
	replicas int32
	revision int
	status   []byte
}

func (w *World) newParent(replicas int32, fate func() Fate) *Parent {
	p := &Parent{
		Fate: fate, world: w, name: "pool-" + strconv.Itoa(w.issued) + "-" + strconv.Itoa(w.rand.IntN(1e6)), due: -1,
		pods: newStore(), cachedPods: newStore(),
		watch: watch{world: w}, podWatch: watch{world: w},
		server: object{replicas: replicas, status: []byte("{}")},
	}
	p.cached = p.server
	p.enqueue(0)
	return p
}

// Evenkeel adds a parent that throttle looks after. The throttle's clock must be w.
func (w *World) Evenkeel(throttle *backoff.Throttle, replicas int32, fate func() Fate) *Parent {
	p := w.newParent(replicas, fate)
	p.controller = func() (time.Duration, error) { return p.reconcile(throttle) }
	return p
}

// ReplicaSet adds a parent with a model of the ReplicaSet controller: it creates all that is missing, up to 500 at a
// time and at kube-controller-manager's default of 20 requests a second, and waits to see them before it counts again.
// The real one spends some of those requests on its status, so the model is a little faster.
func (w *World) ReplicaSet(replicas int32, fate func() Fate) *Parent {
	p := w.newParent(replicas, fate)
	var last string
	p.controller = func() (time.Duration, error) {
		if last != "" && p.cachedPods.byName[last] == nil {
			return 0, nil
		}
		for i := range min(int(p.cached.replicas)-p.cachedPods.active, 500) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(w.issued)}}
			last = pod.Name
			w.After(time.Duration(i+1)*ReplicaSetLatency, func() { _ = p.create(pod) })
		}
		return 0, nil
	}
	return p
}

// Scale sets the replicas.
func (p *Parent) Scale(replicas int32) {
	p.server.replicas = replicas
	p.commit()
}

// Revise changes the template.
func (p *Parent) Revise() {
	p.server.revision++
	p.commit()
}

// Status returns the status on the server.
func (p *Parent) Status() Status { return decode(p.server.status) }

// SetStatus overwrites the status on the server.
func (p *Parent) SetStatus(status Status) {
	p.server.status = must(json.Marshal(status))
	p.commit()
}

// Freeze holds back all news of pods for d.
func (p *Parent) Freeze(d time.Duration) { p.podWatch.deliver(d, func() {}) }

// Stop takes the controller down for d.
func (p *Parent) Stop(d time.Duration) {
	p.down, p.due, p.failures = max(p.down, p.world.elapsed+d), -1, 0
	p.enqueue(0)
}

// Resync makes a pass soon, though nothing has changed.
func (p *Parent) Resync() { p.enqueue(0) }

// CreatedBy returns how many pods had been made by time t.
func (p *Parent) CreatedBy(t time.Duration) int {
	n, _ := slices.BinarySearch(p.Created, t+1)
	return n
}

func (p *Parent) delay() time.Duration { return p.world.Between(0, p.CacheDelay) }

func (p *Parent) commit() {
	p.server.version++
	next := p.server
	p.watch.deliver(p.delay(), func() {
		p.cached = next
		p.enqueue(0)
	})
}

// enqueue acts as a work queue does: requests merge into the earliest, and errors are retried ever more slowly.
func (p *Parent) enqueue(after time.Duration) {
	const latency = 20 * time.Millisecond
	at := max(p.world.elapsed+after, p.down) + latency
	if p.due >= 0 && p.due <= at {
		return
	}
	p.due = at
	p.world.After(at-p.world.elapsed, func() {
		if p.due != at {
			return
		}
		p.due = -1
		if p.busy {
			p.dirty = true
			return
		}
		p.busy = true
		wait, err := p.controller()
		if p.busy = false; p.dirty {
			p.dirty = false
			p.enqueue(0)
		}
		if err != nil {
			p.enqueue(5 * time.Millisecond << min(p.failures, 17))
			p.failures++
			return
		}
		if p.failures = 0; wait > 0 {
			p.enqueue(wait)
		}
	})
}

func (p *Parent) reconcile(throttle *backoff.Throttle) (time.Duration, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	maybeKill := func() {
		if p.world.Chance(p.Kill) {
			cancel()
			p.Kills++
			p.Stop(p.world.Between(0, 5*time.Second))
		}
	}
	seen, status, requests := p.cached, decode(p.cached.status), p.Requests
	return throttle.Reconcile(ctx, backoff.Workload{
		Parent:   &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: p.name}},
		Kind:     schema.GroupVersionKind{Version: "v1", Kind: "Pool"},
		Replicas: seen.replicas,
		Revision: strconv.Itoa(seen.revision),
		Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main"}},
		}},
		Pods:   p.cachedPods.list(),
		Status: &status.Pods, Conditions: &status.Conditions,
		Save: func(ctx context.Context) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			defer maybeKill()
			return p.save(&seen.version, status)
		},
		Create: func(ctx context.Context, pod *corev1.Pod) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if p.Requests == requests {
				defer maybeKill()
			}
			if p.Latency > 0 {
				p.world.Run(p.Latency)
			}
			return p.create(pod)
		},
		Delete: func(_ context.Context, pod *corev1.Pod) error { return p.delete(pod) },
	})
}

func (p *Parent) save(version *int, status Status) error {
	if *version != p.server.version {
		return apierrors.NewConflict(schema.GroupResource{Resource: "pools"}, p.name, errors.New("stale"))
	}
	lost := p.world.Chance(p.LostWrite)
	if !lost || p.world.Chance(0.5) {
		p.Saves++
		p.StateSize = max(p.StateSize, len(must(json.Marshal(status.Pods.State))))
		p.SetStatus(status)
		*version = p.server.version
	}
	if lost {
		return apierrors.NewTimeoutError("the write was lost", 0)
	}
	return nil
}

func decode(data []byte) Status {
	status := new(Status)
	return *must(status, json.Unmarshal(data, status))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Errorf("backoffsim: the status does not survive JSON: %w", err))
	}
	return v
}
