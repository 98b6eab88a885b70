package stop

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// Exec runs a command in the sidecar, as it is and with no shell. Use [Strategy.For] if it suits only some sidecars.
// A command that outlasts [Options.Timeout] is not waited for.
//
// It needs create on pods/exec.
func Exec(command ...string) Strategy {
	if len(command) == 0 || command[0] == "" {
		return Strategy{method: execution{}, err: errors.New("no command is given to Exec")}
	}
	// The name is written on the pod, so it leaves out the arguments, which may be secret.
	return Strategy{name: "exec " + command[0], method: execution{command: slices.Clone(command)}}
}

// Signal sends SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1 or SIGUSR2 to the sidecar's first process, by running the kill
// of /bin/sh in it. That process gets only signals that it handles, which rules out SIGKILL. Signal is skipped in a pod
// that shares its process namespace or uses the host's, where process 1 is not the sidecar, and on Windows.
//
// It needs create on pods/exec.
func Signal(signal corev1.Signal) Strategy {
	s := Strategy{name: "signal " + string(signal), method: execution{
		command: []string{"/bin/sh", "-c", "kill -s " + strings.TrimPrefix(string(signal), "SIG") + " 1"},
		signal:  true,
	}}
	allowed := []corev1.Signal{corev1.SIGTERM, corev1.SIGINT, corev1.SIGQUIT, corev1.SIGHUP, corev1.SIGUSR1, corev1.SIGUSR2}
	if !slices.Contains(allowed, signal) {
		s.err = fmt.Errorf("signal %q is not one of %v", signal, allowed)
	}
	return s
}

type execution struct {
	command []string
	signal  bool
}

func (execution) needsProcess() bool { return true }

func (execution) extraGrace(*corev1.Pod, sidecar.Container) time.Duration { return 0 }

func (e execution) obstacle(pod *corev1.Pod, c sidecar.Container) string {
	switch spec := &pod.Spec; {
	case !e.signal:
	case spec.HostPID:
		return "the pod uses the host's process namespace, so process 1 is not the sidecar"
	case spec.ShareProcessNamespace != nil && *spec.ShareProcessNamespace:
		return "the pod shares its process namespace, so process 1 is not the sidecar"
	case spec.OS != nil && spec.OS.Name == corev1.Windows:
		return "Windows has no signals"
	}
	return anyExitObstacle(pod, c)
}

func (e execution) apply(ctx context.Context, t *target) error {
	query := url.Values{"container": {t.container.Name}, "command": e.command, "stderr": {"true"}}
	tunnel := &tunnel{target: t}
	executor, err := remotecommand.NewSPDYExecutorForTransports(tunnel, tunnel.upgrader(), http.MethodPost, t.api.url(t.pod, "exec", query))
	if err != nil {
		return err
	}
	var stderr head
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stderr: &stderr})
	exit, exited := errors.AsType[exec.CodeExitError](err)
	switch {
	case err == nil:
		return nil
	case !tunnel.open:
		return tunnel.cause(err)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil // It is still running, and has the grace period to take effect.
	case exited && exit.Code > 128:
		return nil // It was killed, as is everything in a container whose first process exits.
	case exited:
		return refusal(strings.TrimSuffix(fmt.Sprintf("%s exited with code %d: %s", e.command[0], exit.Code, stderr.String()), ": "))
	case strings.Contains(err.Error(), "executable file not found"), strings.Contains(err.Error(), "no such file or directory"):
		return refusal("the container has no " + e.command[0])
	}
	return err
}

// head keeps the start of what is written to it. It has a lock because a stream that timed out may still be writing.
type head struct {
	mu   sync.Mutex
	data []byte
}

func (h *head) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.data = append(h.data, p[:min(len(p), maxAnswer-len(h.data))]...)
	return len(p), nil
}

func (h *head) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return string(h.data)
}
