package stop

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/internal/restart"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// Image swaps the sidecar's image for one whose entrypoint ignores its arguments and exits 0. The kubelet then stops
// the container as it would on deletion, by force once the pod's termination grace period is over, and runs the new
// image in its place. So it ends a sidecar that has no shell, ignores signals or has not started. The node must be able
// to pull the image and run it as the sidecar's user. The sidecar's own log becomes the container's previous log.
//
// A container with a command of its own fails to start in the new image. That ends it unless failures are restarted,
// and then Image is skipped.
//
// It needs no permission beyond get and patch on pods.
func Image(image string) Strategy {
	s := Strategy{name: "image " + image, method: swap(image)}
	if image == "" || strings.ContainsFunc(image, unicode.IsSpace) {
		s.err = fmt.Errorf("%q is not an image", image)
	}
	return s
}

type swap string

// startErrorCode is the exit code of a container whose command could not be run.
const startErrorCode = 128

func (swap) needsProcess() bool { return false }

func (swap) extraGrace(pod *corev1.Pod, _ sidecar.Container) time.Duration {
	seconds := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if pod.Spec.TerminationGracePeriodSeconds != nil {
		const year = 365 * 24 * 60 * 60 // Keeps the sum from overflowing.
		seconds = min(max(*pod.Spec.TerminationGracePeriodSeconds, 0), year)
	}
	return time.Duration(seconds) * time.Second
}

func (swap) obstacle(pod *corev1.Pod, c sidecar.Container) string {
	reason := anyExitObstacle(pod, c)
	if reason == "" && len(c.Spec.Command) > 0 && restart.OnExit(&pod.Spec, c.Spec, restart.Regular, startErrorCode) != restart.None {
		return "the container has its own command, so it would fail to start in the new image, and crash-loop"
	}
	return reason
}

func (image swap) apply(ctx context.Context, t *target) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value"`
	}
	// A pod's containers never change places, so the UID vouches for the index.
	i := slices.IndexFunc(t.pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == t.container.Name })
	container := fmt.Sprintf("/spec/containers/%d", i)
	patch, err := json.Marshal([]operation{
		{"test", "/metadata/uid", string(t.pod.UID)},
		{"test", container + "/name", t.container.Name},
		{"replace", container + "/image", string(image)},
	})
	if err == nil {
		_, err = t.api.patch(ctx, t.pod, types.JSONPatchType, patch)
	}
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) { // How admission policies and webhooks say no.
		return refusal("the new image was refused: " + err.Error())
	}
	return err
}
