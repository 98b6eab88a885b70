package sidecar

import (
	"errors"
	"fmt"
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/byname"
	"github.com/evenkeel-k8s/evenkeel/internal/restart"
)

// View holds the answers about one pod. It reads from the pod, which must not change while the View is in use.
// It is safe for concurrent use.
//
// Its iterators can be used many times. They yield init containers, then regular, then ephemeral ones, each in the
// spec's order. If [View.Err] is not nil, they are empty and every other answer is false, as in the zero View.
type View struct {
	pod        *corev1.Pod // Nil unless Main fits.
	err        error
	injectors  []Injector
	failedInit *corev1.ContainerStatus

	ready, done bool

	// One entry for each container, in the iterators' order: in few if they fit, and otherwise in many.
	n    int
	few  [12]entry
	many []entry
}

type entry struct {
	status  int32 // Position in the status list for the container's kind, or -1.
	verdict verdict
	role    Role
	state   State
}

func (v *View) entries() []entry {
	if v.many != nil {
		return v.many
	}
	return v.few[:v.n]
}

// Classify gives each container of pod its role and state. It takes near linear time, and allocates nothing for a pod
// of up to twelve containers of which up to six are main.
func Classify(pod *corev1.Pod, main Main) (v View) {
	if pod == nil {
		return View{err: errors.New("sidecar: the pod is nil")}
	}
	if err := v.classify(pod, &main); err != nil {
		return View{err: fmt.Errorf("sidecar: pod %s/%s: %w", pod.Namespace, pod.Name, err)}
	}
	return v
}

func (v *View) classify(pod *corev1.Pod, main *Main) error {
	if main.rule == byRecord {
		if err := main.readRecord(pod); err != nil {
			return err
		}
	}
	fate := restart.Of(pod)
	v.pod, v.injectors, v.failedInit = pod, main.injectors, fate.FailedInit
	v.ready, v.done = !fate.Finished, true
	v.n = len(pod.Spec.InitContainers) + len(pod.Spec.Containers) + len(pod.Spec.EphemeralContainers)
	if v.n > len(v.few) {
		v.many = make([]entry, v.n)
	}

	found := 0
	var statuses byname.Statuses
	entries := v.entries()
	for n := range entries {
		c, kind, i := locate(pod, n)
		if i == 0 {
			statuses = byname.Statuses{List: statusesOf(pod, kind)}
		}
		e := &entries[n]
		switch {
		case kind == restart.Regular:
			e.verdict = main.judge(pod, c)
		case kind == restart.Ephemeral:
			e.verdict = ephemeral
		case restart.Native(c, kind):
			e.verdict = native
		default:
			e.verdict = plainInit
		}
		e.role = verdicts[e.verdict].role
		e.status = int32(statuses.Index(c.Name, i))
		e.state = stateOf(pod, &fate, c, kind, e.statusIn(statuses.List))

		if e.role == RoleMain {
			found++
			v.done = v.done && e.state.ended()
		}
		v.ready = v.ready && !unready.has(e)
	}
	return main.misfit(pod, found)
}

// locate returns the pod's nth container, and its position among those of its kind.
func locate(pod *corev1.Pod, n int) (*corev1.Container, restart.Kind, int) {
	if n < len(pod.Spec.InitContainers) {
		return &pod.Spec.InitContainers[n], restart.Init, n
	}
	if n -= len(pod.Spec.InitContainers); n < len(pod.Spec.Containers) {
		return &pod.Spec.Containers[n], restart.Regular, n
	}
	n -= len(pod.Spec.Containers)
	return (*corev1.Container)(&pod.Spec.EphemeralContainers[n].EphemeralContainerCommon), restart.Ephemeral, n
}

func statusesOf(pod *corev1.Pod, kind restart.Kind) []corev1.ContainerStatus {
	switch kind {
	case restart.Init:
		return pod.Status.InitContainerStatuses
	case restart.Regular:
		return pod.Status.ContainerStatuses
	}
	return pod.Status.EphemeralContainerStatuses
}

func (e *entry) statusIn(list []corev1.ContainerStatus) *corev1.ContainerStatus {
	if e.status < 0 {
		return nil
	}
	return &list[e.status]
}

// filter is a set of roles, in its high byte, and of states, in its low one.
type filter uint16

const (
	anyState   filter = 0xff
	everything filter = 0xffff
	sidecars   filter = 0x100<<RoleNativeSidecar | 0x100<<RoleSidecar
	mains      filter = 0x100<<RoleMain | anyState
	unready           = sidecars | anyState&^(1<<StateReady|1<<StateSucceeded)
	lingering         = 0x100<<RoleSidecar | anyState&^(1<<StateSucceeded|1<<StateFailed)
)

func (f filter) has(e *entry) bool { return f&(0x100<<e.role) != 0 && f&(1<<e.state) != 0 }

func (v *View) each(f filter, yield func(Container) bool) {
	entries := v.entries()
	for n := range entries {
		e := &entries[n]
		if !f.has(e) {
			continue
		}
		c, kind, _ := locate(v.pod, n)
		if !yield(Container{
			Name: c.Name, Spec: c, Status: e.statusIn(statusesOf(v.pod, kind)), Role: e.role, State: e.state,
			verdict: e.verdict, pod: v.pod, injectors: v.injectors,
		}) {
			return
		}
	}
}

// Err returns why the [Main] does not fit the pod: it matches no container, or names one that the pod lacks.
func (v View) Err() error { return v.err }

// Containers yields every container.
func (v View) Containers() iter.Seq[Container] {
	return func(yield func(Container) bool) { v.each(everything, yield) }
}

// Sidecars yields the native sidecars, then the regular ones.
func (v View) Sidecars() iter.Seq[Container] {
	return func(yield func(Container) bool) { v.each(sidecars|anyState, yield) }
}

// SidecarsReady reports whether each sidecar is ready, or has exited 0 for good. It is true of a pod with no sidecars,
// and false of any pod that has finished.
func (v View) SidecarsReady() bool { return v.ready }

// WaitingFor yields the sidecars that are neither ready nor have exited 0 for good. [Container.StateReason] says why.
func (v View) WaitingFor() iter.Seq[Container] {
	return func(yield func(Container) bool) { v.each(unready, yield) }
}

// Hopeless returns a sidecar that will never be ready: it has failed and will not be restarted, or its image has an
// invalid name. Once main is done, nothing is waiting and it returns false, however the sidecars then end. To tell a
// main that is held from one that has lost a sidecar midway, see [Gate.Opened].
func (v View) Hopeless() (hopeless Container, ok bool) {
	if v.done || v.ready {
		return hopeless, false
	}
	v.each(unready, func(c Container) bool {
		if ok = c.State == StateFailed || c.StateReason() == "InvalidImageName"; ok {
			hopeless = c
		}
		return !ok
	})
	return hopeless, ok
}

// MainDone reports whether no main container is running or will run again, under the pod's restart policy, the
// container's own and its restart rules. That includes a pod that ended before main could run.
func (v View) MainDone() bool { return v.done }

// ToStop yields the regular sidecars that keep the pod alive now that main is done: those that run, and those that are
// yet to be started or restarted. It is empty until then, and for a pod that is being deleted, since the kubelet is
// stopping that one.
func (v View) ToStop() iter.Seq[Container] {
	return func(yield func(Container) bool) {
		if v.done && v.pod.DeletionTimestamp == nil {
			v.each(lingering, yield)
		}
	}
}
