//go:build node

package soak

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
	"github.com/evenkeel-k8s/evenkeel/test/internal/operator"
)

// foreign begins the name of every foreign object but the ConfigMap that has a pool's name.
const foreign = "foreign"

// createForeign makes objects that look like the operator's, and returns a check that they are as they were.
func (s *soak) createForeign() (check func()) {
	labels := map[string]string{operator.OwnedLabel: operator.OwnedValue, operator.PoolLabel: steady}
	// This pod has a worker's labels and record, and a sidecar that outlives main.
	decoy := &corev1.Pod{ObjectMeta: s.Meta(foreign + "-decoy"), Spec: s.spec(1, "true").Template.Spec}
	decoy.Spec.RestartPolicy = corev1.RestartPolicyNever
	sidecar.Record(decoy)
	node.Istio(s.t)(decoy)
	service := &corev1.Service{ObjectMeta: s.Meta(foreign), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: labels}}
	objects := []client.Object{decoy, service, &corev1.ConfigMap{ObjectMeta: s.Meta(foreign)}, &corev1.ConfigMap{ObjectMeta: s.Meta(taken)}}
	for _, object := range objects {
		object.SetLabels(labels)
		s.Must(s.Create(s.t.Context(), object))
	}
	s.Must(s.Create(s.t.Context(), s.Rival(foreign, steady, s.spec(1, node.Cooperative).Template.Spec)))

	var before []*corev1.Pod
	s.await("the foreign pods", func() string {
		before = s.Pods()[""]
		starting := func(pod *corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || pod.Name == decoy.Name && mainExit(pod) == nil
		}
		if len(before) < 3 || slices.ContainsFunc(before, starting) {
			return fmt.Sprint(before)
		}
		return ""
	})
	return func() {
		if !slices.EqualFunc(before, s.Pods()[""], func(a, b *corev1.Pod) bool {
			return a.UID == b.UID && active(b) && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
				equality.Semantic.DeepEqual(a.OwnerReferences, b.OwnerReferences) && equality.Semantic.DeepEqual(a.Spec, b.Spec)
		}) {
			s.t.Errorf("the foreign pods have changed: %v", s.Pods()[""])
		}
		for _, object := range objects[1:] {
			version := object.GetResourceVersion()
			if s.Must(s.Get(s.t.Context(), client.ObjectKeyFromObject(object), object)); object.GetResourceVersion() != version {
				s.t.Errorf("a foreign object has changed: %v", object)
			}
		}
	}
}

// divergence says how the cluster differs from what the pools ask for, if it does.
func (s *soak) divergence() string {
	pools, pods := s.Pools(), s.Pods()
	for name := range pods {
		if name != "" && pools[name] == nil {
			return "pods are left of " + name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.specs)) {
		if what := cmp.Or(workerFault(pools[name], pods[name]), statusFault(pools[name], pods[name]), s.childFault(pools[name])); what != "" {
			return name + ": " + what
		}
	}
	return ""
}

func workerFault(pool *operator.Pool, pods []*corev1.Pod) string {
	running := 0
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil:
			return pod.Name + " is being deleted"
		case pod.Labels[operator.OwnedLabel] != operator.OwnedValue:
			return pod.Name + " lacks the owned label"
		case !active(pod):
		case pod.Status.Phase != corev1.PodRunning || !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return c.Name == "main" && slices.Contains(c.Args, node.Cooperative)
		}):
			return fmt.Sprintf("%s is not running lasting work: %+v", pod.Name, pod.Status)
		default:
			running++
		}
	}
	if running != int(pool.Spec.Replicas) || len(pods) > running+3 {
		return fmt.Sprintf("%d of %d pods are running: %+v", running, len(pods), pool.Status)
	}
	return ""
}

func statusFault(pool *operator.Pool, pods []*corev1.Pod) string {
	status := map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionFalse}
	if counts := pool.Status.Pods; counts.Ready != pool.Spec.Replicas || counts.Pending+counts.Failing > 0 ||
		len(pool.Status.Outcomes) != len(pods)-int(pool.Spec.Replicas) || !pool.Is(backoff.ConditionThrottled, metav1.ConditionFalse) ||
		!pool.Is("Applied", status[pool.Name != taken]) || !pool.Is("SelectorOverlap", status[pool.Name == steady]) {
		return fmt.Sprintf("the status is %+v", pool.Status)
	}
	return ""
}

func (s *soak) childFault(pool *operator.Pool) string {
	config, service := &corev1.ConfigMap{}, &corev1.Service{}
	children := []client.Object{service, config}
	if pool.Name == taken {
		children, config.Data = children[:1], pool.Spec.Config
	}
	for _, child := range children {
		err := s.Get(s.t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: pool.Name}, child)
		if err != nil || operator.PoolOf(child) != pool.Name || child.GetLabels()[operator.OwnedLabel] != operator.OwnedValue {
			return fmt.Sprintf("%v: %v", child, err)
		}
	}
	if !maps.Equal(config.Data, pool.Spec.Config) || !maps.Equal(service.Spec.Selector, map[string]string{operator.PoolLabel: pool.Name}) {
		return fmt.Sprintf("the data is %v, and the selector %v", config.Data, service.Spec.Selector)
	}
	return ""
}

// writesDuring gives every pool a pass, and then returns what the operator writes during f. It leaves out patches of
// events, by which client-go closes a series minutes after it began.
func (s *soak) writesDuring(f func()) []operator.Request {
	s.process.Poke()
	start := time.Now()
	f()
	return slices.DeleteFunc(s.Writes(start), func(r operator.Request) bool { return r.Action() == "patch events" })
}

// checkGrowth fails the test if the operator holds more than it did. client-go's recorder keeps each event for up to 12
// minutes, in about 1.5 KiB, so the recent ones are allowed for.
func (s *soak) checkGrowth(before, after operator.Footprint) {
	events := 0
	for _, r := range s.Requests(before.Time) {
		if r.Action() == "create events" && after.Time.Sub(r.Received) < 12*time.Minute {
			events++
		}
	}
	allowed := 0.3 + float64(events)*1.5/1024
	s.t.Logf("before: %v", before)
	s.t.Logf("after:  %v, and %d more recent events", after, events)
	if after.HeapMiB > before.HeapMiB+allowed || after.Goroutines > before.Goroutines+5 {
		s.t.Errorf("the operator has grown by more than %.2f MiB or 5 goroutines", allowed)
	}
}

// checkRequests goes through all that the operator asked of the server.
func (s *soak) checkRequests() {
	requests, writes := s.Requests(time.Time{}), map[string]int{}
	for _, r := range requests {
		// A server that is starting has yet to read the roles.
		if r.Forbidden() && (r.Received.Before(s.outage[0]) || r.Received.After(s.outage[1])) {
			s.t.Errorf("the role lacks: %v", r)
		}
		if !r.Writes() {
			continue
		}
		writes[r.Action()]++
		if strings.HasPrefix(r.ObjectRef.Name, foreign) || r.ObjectRef.Resource == "configmaps" && r.ObjectRef.Name == taken && r.Verb != "create" {
			s.t.Errorf("a write to a foreign object: %v", r)
		}
	}
	s.t.Logf("%d requests; writes: %v", len(requests), writes)
	if writes["create pods/portforward"] == 0 || writes["create pods/exec"] == 0 {
		s.t.Error("the audit log does not show sidecars being stopped")
	}
}

// checkPace fails the test if any pod came sooner than docs/backoff.md allows.
func (s *soak) checkPace() {
	s.witness.mu.Lock()
	defer s.witness.mu.Unlock()
	made := map[string][]*worker{}
	for _, w := range slices.SortedFunc(maps.Values(s.witness.workers), func(a, b *worker) int { return a.born.Compare(b.born) }) {
		made[w.spell] = append(made[w.spell], w)
	}
	for _, key := range slices.Sorted(maps.Keys(s.spells)) {
		spell := s.spells[key]
		for i, w := range made[key] {
			if limit := spell.limit(made[key][:i], w.born); i >= limit {
				s.t.Errorf("%s floods: %d pods in %v, want at most %d", key, i+1, w.born.Sub(spell.start), limit)
				break
			}
		}
		if spell.broken && strings.HasPrefix(key, doomed) {
			s.t.Logf("%d doomed replicas made %d pods in %v", spell.replicas, len(made[key]), spell.end.Sub(spell.start).Round(time.Second))
		}
	}
	s.t.Logf("%d pods from %d templates", len(s.witness.workers), len(s.spells))
}

// limit returns how many pods the spell may have had by now, given those that it made earlier.
func (s *spell) limit(earlier []*worker, now time.Time) int {
	elapsed := now.Sub(s.start)
	if !s.broken { // A pool may fill up, replace each pod at once, and from then on each replica once in 10 seconds.
		return s.disturbed + 2*s.replicas + s.replicas*int(elapsed/time.Second)/10
	}
	// A burst, and then probes at least 4.5, 13.5, 40.5, 121.5 and 243 seconds apart.
	limit := s.disturbed + min(2*s.replicas, 10)
	for gap, left := 4500*time.Millisecond, elapsed; left > 0; gap, left = min(3*gap, 243*time.Second), left-gap {
		limit++
	}
	for _, w := range earlier { // A pod that a busy node takes 5 seconds to fail has earned 5 more by then.
		if lasted := w.born.Add(4500 * time.Millisecond); w.failed.After(lasted) && now.After(lasted) {
			limit += 5
		}
	}
	return limit
}

// checkOutcomes compares what each worker's main did with what its pool's status said.
func (s *soak) checkOutcomes() {
	w := s.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	checked := 0
	for uid, worker := range w.workers {
		// While the witness had no watch, a status may have come and gone.
		unseen := worker.gone.IsZero() && w.pods[uid] == nil || worker.gone.After(s.outage[0]) && worker.gone.Before(w.listed.Add(time.Second))
		if worker.exit == nil || w.excused[uid] || worker.spell == passing || unseen {
			continue
		}
		checked++
		if outcome, ok := w.outcomes[worker.name]; !ok || outcome.Succeeded != (*worker.exit == 0) {
			s.t.Errorf("%s exited %d, and its outcome is %+v", worker.name, *worker.exit, outcome)
		}
	}
	s.t.Logf("%d outcomes checked", checked)
	if checked == 0 {
		s.t.Error("no worker did its work")
	}
}
