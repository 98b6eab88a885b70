package stop

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// Endpoint calls the shutdown endpoint of the sidecar's [sidecar.Injector], through port-forward, since these listen on
// the pod's localhost. Give other endpoints to [sidecar.Main.WithInjectors]. It is skipped in a pod on the host's
// network, where the port may be anybody's.
//
// It needs create on pods/portforward.
func Endpoint() Strategy { return Strategy{name: "endpoint", method: endpoint{}} }

type endpoint struct{}

func (endpoint) needsProcess() bool { return true }

func (endpoint) extraGrace(_ *corev1.Pod, c sidecar.Container) time.Duration {
	injector, _ := c.Injector()
	return max(injector.Shutdown.Drain, 0)
}

func (endpoint) obstacle(pod *corev1.Pod, c sidecar.Container) string {
	injector, known := c.Injector()
	switch e := injector.Shutdown; {
	case !known:
		return "no known injector claims the container"
	case e == sidecar.Endpoint{}:
		return injector.Name + " has no shutdown endpoint for it"
	case e.Port < 1 || e.Port > 65535 || !strings.HasPrefix(e.Path, "/"):
		return fmt.Sprintf("the endpoint of %s needs a port from 1 to 65535 and a path from /, not %d and %q", injector.Name, e.Port, e.Path)
	case pod.Spec.HostNetwork:
		return "the pod is on the host's network, where the port may be anybody's"
	}
	return cleanExitObstacle(pod, c)
}

func (endpoint) apply(ctx context.Context, t *target) error {
	injector, _ := t.container.Injector()
	e := injector.Shutdown
	port := strconv.Itoa(int(e.Port))
	request, err := http.NewRequestWithContext(ctx, cmp.Or(e.Method, http.MethodPost), "http://localhost:"+port+e.Path, nil)
	if err != nil {
		return refusal(err.Error())
	}
	request.Close = true

	what := request.Method + " :" + port + e.Path
	switch status, err := forward(ctx, t, port, request); {
	case err != nil:
		return err
	case status == http.StatusNotFound:
		return refusal("it is switched off: " + what + " answered 404")
	case status >= 500:
		return fmt.Errorf("%s answered %d", what, status)
	case status >= 300:
		return refusal(fmt.Sprintf("%s answered %d", what, status))
	}
	return nil
}

// maxAnswer is the most that is read of what a sidecar says.
const maxAnswer = 16 << 10

// forward sends request to a port on the pod's localhost, and returns the status of the answer. That is 0 if the server
// took the request and hung up, as one may that exits at once. No local port is opened, and no redirect is followed.
func forward(ctx context.Context, t *target, port string, request *http.Request) (int, error) {
	upgrade, err := http.NewRequestWithContext(ctx, http.MethodPost, t.api.url(t.pod, "portforward", nil).String(), nil)
	if err != nil {
		return 0, err
	}
	tunnel := &tunnel{target: t}
	conn, _, err := spdy.NegotiateStreaming(tunnel.upgrader(), &http.Client{Transport: tunnel}, upgrade, "portforward.k8s.io")
	if err != nil {
		return 0, tunnel.cause(err)
	}
	defer conn.Close()

	// The protocol wants a pair of streams: one for the node's errors, and one for the data.
	var streams [2]io.ReadWriteCloser
	for i, kind := range [...]string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, port)
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if streams[i], err = createStream(ctx, conn, headers); err != nil {
			return 0, fmt.Errorf("forwarding port %s: %w", port, err)
		}
	}
	problems, data := streams[0], streams[1]
	_ = problems.Close() // For writing only.

	// A stream that is not read holds up the others, so both are read at once.
	problem := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(problems, maxAnswer))
		problem <- string(text)
	}()
	var response *http.Response
	if err = request.Write(data); err == nil {
		response, err = http.ReadResponse(bufio.NewReader(io.LimitReader(data, maxAnswer)), request)
	}
	if err == nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		_ = conn.Close() // Otherwise the node has closed the data stream, and is about to say why.
	}
	switch text := <-problem; {
	case err == nil:
		_ = response.Body.Close()
		return response.StatusCode, nil
	case strings.Contains(text, "connection refused"):
		return 0, fmt.Errorf("nothing listens on port %s: it is switched off, or not up yet", port)
	case text != "":
		return 0, fmt.Errorf("forwarding port %s: %s", port, text)
	case ctx.Err() != nil:
		return 0, fmt.Errorf("port %s did not answer in time", port)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return 0, nil
	}
	return 0, fmt.Errorf("calling port %s: %w", port, err)
}

// createStream returns when ctx ends. The library waits 30 seconds for the node's reply even on a closed connection,
// so its goroutine may outlive the call by that long.
func createStream(ctx context.Context, conn httpstream.Connection, headers http.Header) (httpstream.Stream, error) {
	var stream httpstream.Stream
	created := make(chan error, 1)
	go func() {
		var err error
		stream, err = conn.CreateStream(headers)
		created <- err
	}()
	select {
	case err := <-created:
		return stream, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
