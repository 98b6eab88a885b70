package backoff

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A member is one of the parent's pods, with all that a pass needs to know about it. There may be 100,000, so it holds
// only the start of a finding.
type member struct {
	pod    *corev1.Pod
	serial int64 // -1 if the pod has no stamp.
	reason string

	trouble                 trouble
	ended, ready, disrupted bool
	outdated                bool // It was made from another revision.
	succeeded               bool // It has ended, and did its work.
}

type census struct {
	all      []member
	active   []*member // They hold a replica's place.
	finished []*member // They have ended, and nobody is deleting them.
	newest   int64     // The highest serial number, or -1.
}

func takeCensus(pods []*corev1.Pod, revision string, succeeded func(*corev1.Pod) bool) census {
	c := census{all: make([]member, 0, len(pods)), active: make([]*member, 0, len(pods)), newest: -1}
	for _, pod := range pods {
		if pod == nil {
			continue
		}
		f := examine(pod)
		if !f.ended && f.trouble != waiting && succeeded(pod) {
			f.reason, f.trouble = "Finishing", waiting // Its sidecars are being stopped.
		}
		serial, madeFrom := readStamp(pod)
		c.all = append(c.all, member{
			pod: pod, serial: serial, reason: f.reason,
			trouble: f.trouble, ended: f.ended, ready: f.ready, disrupted: f.disrupted,
			outdated:  serial >= 0 && madeFrom != revision,
			succeeded: f.ended && !f.disrupted && succeeded(pod),
		})
		switch m := &c.all[len(c.all)-1]; {
		case !m.ended:
			c.active = append(c.active, m)
		case pod.DeletionTimestamp == nil:
			c.finished = append(c.finished, m)
		}
		if serial <= maxSerial {
			c.newest = max(c.newest, serial)
		}
	}
	return c
}

// bySlot returns the pod for each slot of the ledger, or nil. Of two with one number, it prefers one that is active.
func (c *census) bySlot(l *ledger) []*member {
	members := make([]*member, len(l.slots))
	for i := range c.all {
		if m := &c.all[i]; l.slot(m.serial) != nil {
			if place := &members[m.serial-l.first()]; *place == nil || !m.ended {
				*place = m
			}
		}
	}
	return members
}

// removed reports whether a pod that has ended was taken away, as opposed to failing where it was. Eviction by the
// kubelet is failure: a pod that causes the pressure would be evicted anywhere.
func (m *member) removed() bool {
	switch m.reason {
	case reasonEvicted:
		return false
	case "NodeLost", "NodeShutdown", "Terminated", "Shutdown":
		return true
	}
	return m.disrupted || m.pod.DeletionTimestamp != nil
}

// idle reports whether the pod has yet to begin its work, and no init container is preparing for it.
func (m *member) idle() bool {
	status := &m.pod.Status
	began := func(s corev1.ContainerStatus) bool { return s.State.Running != nil || s.State.Terminated != nil }
	running := func(s corev1.ContainerStatus) bool { return s.State.Running != nil }
	return status.Phase == corev1.PodPending && !slices.ContainsFunc(status.ContainerStatuses, began) &&
		(m.reason != "PodInitializing" || !slices.ContainsFunc(status.InitContainerStatuses, running))
}

// endedAt returns the last time that a finished pod's status gives, or else when the pod was made.
func (m *member) endedAt() time.Time {
	last := m.pod.CreationTimestamp.Time
	if start := m.pod.Status.StartTime; start != nil && start.After(last) {
		last = start.Time
	}
	for exit := range m.exits {
		if exit.FinishedAt.After(last) {
			last = exit.FinishedAt.Time
		}
	}
	return last
}

func (m *member) exits(yield func(*corev1.ContainerStateTerminated) bool) {
	for _, statuses := range [][]corev1.ContainerStatus{m.pod.Status.InitContainerStatuses, m.pod.Status.ContainerStatuses} {
		for i := range statuses {
			if exit := statuses[i].State.Terminated; exit != nil && !yield(exit) {
				return
			}
		}
	}
}

// lifetime returns how long a pod that has ended lasted by the cluster's clocks, if it says.
func (m *member) lifetime() (time.Duration, bool) {
	var longest time.Duration
	known := false
	for exit := range m.exits {
		if !exit.FinishedAt.IsZero() && !exit.StartedAt.IsZero() {
			longest = max(longest, exit.FinishedAt.Sub(m.pod.CreationTimestamp.Time), exit.FinishedAt.Sub(exit.StartedAt.Time))
			known = true
		}
	}
	// A rejected pod has only the time at which it reached its node.
	if start := m.pod.Status.StartTime; start != nil && len(m.pod.Status.ContainerStatuses) == 0 {
		return max(start.Sub(m.pod.CreationTimestamp.Time), 0), true
	}
	return longest, known
}
