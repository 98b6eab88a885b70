package stop_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
)

func TestMain(m *testing.M) {
	// The SPDY library waits 30 seconds for a stream that a silent node never accepts.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/moby/spdystream.(*Stream).WaitTimeout"),
		goleak.IgnoreAnyFunction("k8s.io/streaming/pkg/httpstream/spdy.(*connection).CreateStream"))
}

const recordKey = "evenkeel-k8s.github.io/sidecar-stop"

// cluster is a fake API server and node with one pod, for faults and timings that a real one does not produce on demand.
type cluster struct {
	*httptest.Server
	clock *clocktesting.FakePassiveClock

	mu  sync.Mutex // Guards all below.
	pod *corev1.Pod
	// actions lists what reached a container.
	actions []string
	// intercept, unless nil, sees the kind of each request: get, annotate, swap, exec or portforward. It may change the
	// pod, and returns an HTTP status to fail with, or 0.
	intercept func(kind string) int
	// answer is what the forwarded port sends. "refused" and "silent" are what they say.
	answer string
}

func newCluster(pod *corev1.Pod) *cluster {
	c := &cluster{
		pod:    pod,
		clock:  clocktesting.NewFakePassiveClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)),
		answer: "HTTP/1.1 200 OK\r\n\r\n",
	}
	pod.APIVersion, pod.Kind, pod.ResourceVersion = "v1", "Pod", "1"
	c.Server = httptest.NewServer(c)
	return c
}

func (c *cluster) config() *rest.Config { return &rest.Config{Host: c.URL, QPS: -1} }

func (c *cluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) snapshot() (pod *corev1.Pod) {
	c.locked(func() { pod = c.pod.DeepCopy() })
	return pod
}

func (c *cluster) takeActions() (actions string) {
	c.locked(func() { actions, c.actions = strings.Join(c.actions, ", "), nil })
	return actions
}

// stop moves the clock on, and calls a new Stopper on the current pod.
func (c *cluster) stop(t *testing.T, after time.Duration, opts stop.Options) (stop.Result, error) {
	t.Helper()
	c.clock.SetTime(c.clock.Now().Add(after))
	opts.Clock = c.clock
	stopper, err := stop.New(c.config(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return stopper.Stop(t.Context(), c.snapshot(), sidecar.Named("main"))
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	kind := map[string]string{"application/merge-patch+json": "annotate", "application/json-patch+json": "swap"}[r.Header.Get("Content-Type")]
	switch r.Method {
	case http.MethodGet:
		kind = "get"
	case http.MethodPost:
		kind = path.Base(r.URL.Path)
	}
	var code int
	c.locked(func() {
		if c.intercept != nil {
			code = c.intercept(kind)
		}
		if code == 0 && kind == "annotate" {
			code = c.annotate(r.Body)
		} else if code == 0 && kind == "swap" {
			c.actions = append(c.actions, "swap")
		}
	})
	w.Header().Set("Content-Type", "application/json")
	switch {
	case code == http.StatusRequestTimeout:
		<-r.Context().Done()
	case code != 0:
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			Status:   metav1.StatusFailure, Code: int32(code), Message: http.StatusText(code),
		})
	case r.Method == http.MethodPost:
		c.serveStreams(w, r)
	default:
		_ = json.NewEncoder(w).Encode(c.snapshot())
	}
}

func (c *cluster) annotate(body io.Reader) int {
	patched := c.pod.DeepCopy()
	if json.NewDecoder(body).Decode(patched) != nil || patched.UID != c.pod.UID || patched.ResourceVersion != c.pod.ResourceVersion {
		return http.StatusConflict
	}
	c.pod = patched
	c.bump()
	return 0
}

func (c *cluster) bump() {
	version, _ := strconv.Atoi(c.pod.ResourceVersion)
	c.pod.ResourceVersion = strconv.Itoa(version + 1)
}

func (c *cluster) serveStreams(w http.ResponseWriter, r *http.Request) {
	var answer string
	c.locked(func() { answer = c.answer })
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io", "v4.channel.k8s.io"}); err != nil {
		return
	}
	if answer == "no streams" {
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", spdy.HeaderSpdy31)
		w.WriteHeader(http.StatusSwitchingProtocols)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
		return
	}
	opened := make(chan func() httpstream.Stream, 2)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
		opened <- func() httpstream.Stream { <-replied; return s }
		return nil
	})
	defer conn.Close()
	var streams [2]httpstream.Stream // The error stream, then the data or stderr.
	for i := range streams {
		select {
		case stream := <-opened:
			streams[i] = stream()
		case <-conn.CloseChan():
			return
		}
	}
	action, problem := strings.Join(r.URL.Query()["command"], "|"), `{"status":"Success"}`
	if action == "" {
		request, err := http.ReadRequest(bufio.NewReader(streams[1]))
		if err != nil {
			return
		}
		action, problem = request.Method+" "+request.Host+request.RequestURI, ""
	}
	c.locked(func() { c.actions = append(c.actions, action) })
	if answer != "silent" {
		if answer == "refused" {
			answer, problem = "", "dial tcp4 127.0.0.1: connect: connection refused"
		}
		if answer != "" {
			_, _ = io.WriteString(streams[1], answer)
		}
		_ = streams[1].Close()
		if problem != "" {
			_, _ = io.WriteString(streams[0], problem)
		}
		_ = streams[0].Close()
	}
	<-conn.CloseChan()
}
