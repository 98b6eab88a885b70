package stop

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/internal/oneline"
)

// recordAnnotation holds a record as JSON.
const recordAnnotation = "evenkeel-k8s.github.io/sidecar-stop"

const recordVersion = 1

// record is what has been tried on a pod. Whoever can edit the pod can edit it, so it decides only when the caller's
// strategies run, never what they do.
type record struct {
	Version int `json:"v"`
	// UID keeps a pod that was copied from another from inheriting its record.
	UID      types.UID           `json:"uid"`
	Sidecars map[string]*history `json:"sidecars"`
}

type history struct {
	// Since is when the first strategy was first tried. It outlives Attempts, which each new round clears.
	Since time.Time `json:"since"`
	// Attempts is keyed by the strategy's name, so a controller's new version may list its strategies differently.
	Attempts map[string]attempt `json:"attempts"`
}

type attempt struct {
	// First and Last are the times of the first try and of the latest try or failure.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Restarts is the container's restart count at First.
	Restarts int32 `json:"restarts,omitempty"`
	// Begun means that the last try was announced and its result is not in: it is under way, or its caller died.
	Begun bool `json:"begun,omitempty"`
	// Error says why the last try failed. Unless it is Final, the try is repeated for one grace period.
	Error string `json:"error,omitempty"`
	Final bool   `json:"final,omitempty"`
}

// maxSkew is how far another replica's clock may be ahead of ours. Later times are forgotten, not waited for.
const maxSkew = time.Minute

// readRecord returns what is sound of the pod's record. Losing the rest only repeats a strategy.
func readRecord(pod *corev1.Pod, now time.Time) record {
	var r record
	err := json.Unmarshal([]byte(pod.Annotations[recordAnnotation]), &r)
	if err != nil || r.Version != recordVersion || r.UID != pod.UID || r.Sidecars == nil {
		return record{Version: recordVersion, UID: pod.UID, Sidecars: map[string]*history{}}
	}
	for container, h := range r.Sidecars {
		if h == nil || h.Attempts == nil {
			delete(r.Sidecars, container)
			continue
		}
		for strategy, a := range h.Attempts {
			a.Error = plain(a.Error)
			h.Attempts[strategy] = a
			if a.First.After(a.Last) || a.Last.Sub(now) > maxSkew {
				delete(h.Attempts, strategy)
			}
		}
	}
	return r
}

func (r record) String() string {
	data, _ := json.Marshal(r) // Its times are the clock's, or were read from JSON.
	return string(data)
}

// maxText is the most bytes of a reason. With it, a report on a sidecar fits in an event.
const maxText = 300

func plain(text string) string { return oneline.Of(text, maxText) }
