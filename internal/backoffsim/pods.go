package backoffsim

import (
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// End is how a pod's life ends.
type End int

// The ends.
const (
	Never    End = iota
	Refused      // The server refuses to create it.
	Rejected     // The kubelet refuses to run it.
	Crashed      // It exits 1, and is not restarted.
	Finished     // It exits 0, and is not restarted.
	Evicted      // Its node is short of memory.
	Drained      // It is evicted through the API, and takes two seconds to stop.
	Vanished     // It is deleted with no grace period.
	BadImage     // It never ends, since it never starts.
)

// Fate is what is in store for a new pod. The times are from its creation, and the zero value is a healthy pod.
type Fate struct {
	Scheduled time.Duration // Until then it is unschedulable.
	Ready     time.Duration // It is at least a second after Scheduled.
	End       End
	After     time.Duration
}

func (p *Parent) create(pod *corev1.Pod) error {
	p.Requests++
	fate := p.Fate()
	switch {
	case fate.End == Refused:
		return apierrors.NewForbidden(corev1.Resource("pods"), pod.Name, errors.New("exceeded quota"))
	case p.pods.byName[pod.Name] != nil:
		return apierrors.NewAlreadyExists(corev1.Resource("pods"), pod.Name)
	}
	p.Created = append(p.Created, p.world.elapsed)
	pod.UID, pod.CreationTimestamp = types.UID(strconv.Itoa(len(p.Created))), p.timestamp()
	pod.Status.Phase = corev1.PodPending
	if fate.Scheduled > 0 {
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}
	}
	p.put(pod.Name, pod)
	if p.Peak = max(p.Peak, p.Active()); p.Active() > int(p.server.replicas) {
		p.Overshoots++
	}

	if fate.End != Rejected {
		p.world.After(fate.Scheduled+time.Second, func() { p.change(pod, p.start(fate)) })
	}
	if fate.Ready > fate.Scheduled+time.Second {
		p.world.After(fate.Ready, func() {
			p.change(pod, func(pod *corev1.Pod) { pod.Status.Conditions = readiness(corev1.ConditionTrue) })
		})
	}
	if fate.End != Never && fate.End != BadImage {
		p.world.After(fate.After, func() { p.End(pod, fate.End) })
	}
	return nil
}

func (p *Parent) timestamp() metav1.Time {
	return metav1.NewTime(p.world.clusterTime().Truncate(time.Second))
}

func readiness(status corev1.ConditionStatus) []corev1.PodCondition {
	return []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
}

func container(state corev1.ContainerState) []corev1.ContainerStatus {
	return []corev1.ContainerStatus{{Name: "main", State: state}}
}

func (p *Parent) start(fate Fate) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.NodeName = "node"
		pod.Status = corev1.PodStatus{
			Phase: corev1.PodRunning, StartTime: new(p.timestamp()), Conditions: readiness(corev1.ConditionFalse),
			ContainerStatuses: container(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}),
		}
		switch {
		case fate.End == BadImage:
			pod.Status.Phase = corev1.PodPending
			pod.Status.ContainerStatuses = container(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}})
		case fate.Ready <= fate.Scheduled+time.Second:
			pod.Status.Conditions = readiness(corev1.ConditionTrue)
		}
	}
}

// End ends pod now, unless it has ended.
func (p *Parent) End(pod *corev1.Pod, end End) {
	exit := func(pod *corev1.Pod, phase corev1.PodPhase, code int32) {
		pod.Status.Phase, pod.Status.Conditions = phase, readiness(corev1.ConditionFalse)
		pod.Status.ContainerStatuses = container(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: code, StartedAt: pod.CreationTimestamp, FinishedAt: p.timestamp(),
		}})
	}
	disruption := func(reason string) []corev1.PodCondition {
		return []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}
	}
	if end == Vanished {
		if p.current(pod) != nil {
			p.put(pod.Name, nil)
		}
		return
	}
	p.change(pod, func(pod *corev1.Pod) {
		switch end {
		case Rejected:
			pod.Status = corev1.PodStatus{
				Phase: corev1.PodFailed, StartTime: new(p.timestamp()),
				Reason: "SysctlForbidden", Message: `Pod was rejected: forbidden sysctl: "kernel.msgmax" not allowlisted`,
			}
		case Crashed:
			exit(pod, corev1.PodFailed, 1)
		case Finished:
			exit(pod, corev1.PodSucceeded, 0)
		case Evicted:
			exit(pod, corev1.PodFailed, 137)
			pod.Status.Reason, pod.Status.Conditions = "Evicted", disruption(corev1.PodReasonTerminationByKubelet)
		default:
			pod.DeletionTimestamp, pod.Status.Conditions = new(p.timestamp()), disruption("EvictionByEvictionAPI")
			p.world.After(2*time.Second, func() { p.End(pod, Vanished) })
		}
	})
}

func (p *Parent) delete(pod *corev1.Pod) error {
	switch current := p.current(pod); {
	case current == nil:
		return apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
	case isActive(current):
		p.Stopped++
		p.End(pod, Drained)
	case current.DeletionTimestamp == nil:
		p.End(pod, Vanished)
	}
	return nil
}

func (p *Parent) current(pod *corev1.Pod) *corev1.Pod {
	if current := p.pods.byName[pod.Name]; current != nil && current.UID == pod.UID {
		return current
	}
	return nil
}

// change edits a shallow copy of a pod that is still active, so edit must replace what it changes.
func (p *Parent) change(pod *corev1.Pod, edit func(*corev1.Pod)) {
	if current := p.current(pod); isActive(current) {
		next := *current
		edit(&next)
		p.put(pod.Name, &next)
	}
}

// put stores a pod on the server, or removes it if pod is nil, and tells the cache in due course.
func (p *Parent) put(name string, pod *corev1.Pod) {
	p.pods.set(name, pod)
	p.podWatch.deliver(p.delay(), func() {
		p.cachedPods.set(name, pod)
		p.enqueue(0)
	})
}

// Active returns how many pods on the server hold a replica's place.
func (p *Parent) Active() int { return p.pods.active }

// Pods returns the pods on the server, by name.
func (p *Parent) Pods() []*corev1.Pod { return p.pods.list() }
