package stop_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
)

const (
	quit = "POST localhost:15020/quitquitquit"
	term = "/bin/sh|-c|kill -s TERM 1"
)

func using(strategies ...stop.Strategy) stop.Options { return stop.Options{Strategies: strategies} }

func allThree() stop.Options {
	return using(stop.Endpoint(), stop.Signal(corev1.SIGTERM), stop.Image("nop"))
}

func lingering(policy corev1.RestartPolicy, sidecars ...tp.Container) *corev1.Pod {
	if sidecars == nil {
		sidecars = []tp.Container{tp.Ready("istio-proxy")}
	}
	return tp.WithIstio(tp.New(policy, append(sidecars, tp.Exited("main", 0).Policy("Never"))...))
}

func start(t *testing.T, pod *corev1.Pod) *cluster {
	c := newCluster(pod)
	t.Cleanup(c.Close)
	return c
}

// step is one call of Stop on a pod with one sidecar, some time after the last.
type step struct {
	after   time.Duration
	actions string
	state   stop.State
	requeue time.Duration
}

func (c *cluster) expect(t *testing.T, opts stop.Options, steps ...step) (last stop.Result) {
	t.Helper()
	for i, want := range steps {
		result, err := c.stop(t, want.after, opts)
		if err != nil || len(result.Sidecars) != 1 {
			t.Fatalf("call %d: %v, %v", i, result, err)
		}
		if got := (step{want.after, c.takeActions(), result.Sidecars[0].State, result.RequeueAfter}); got != want {
			t.Fatalf("call %d: got %v, want %v: %v", i, got, want, result)
		}
		last = result
	}
	return last
}

func failing(code int, kinds ...string) func(string) int {
	return func(kind string) int {
		if strings.Contains(strings.Join(kinds, " "), kind) {
			return code
		}
		return 0
	}
}

func TestStrategiesGiveWayInOrder(t *testing.T) {
	const s = time.Second
	c := start(t, lingering("Never"))
	stuck := c.expect(t, allThree(),
		step{0, quit, stop.Asked, 10 * s},
		step{0, "", stop.Waiting, 10 * s},
		step{10*s - time.Millisecond, "", stop.Waiting, time.Millisecond},
		step{time.Millisecond, term, stop.Asked, 10 * s},
		step{10 * s, "swap", stop.Asked, 40 * s}, // The pod's termination grace period is added.
		step{40 * s, "", stop.Stuck, time.Minute},
	)
	if !stuck.Stuck() || len(stuck.Sidecars[0].Skipped) != 3 {
		t.Errorf("result: %v", stuck)
	}
	// New rounds come ever more rarely. A controller that was away still skips nothing.
	c.expect(t, allThree(),
		step{59 * s, "", stop.Stuck, s},
		step{s, quit, stop.Asked, 10 * s},
		step{24 * time.Hour, term, stop.Asked, 10 * s},
		step{10 * s, "swap", stop.Asked, 40 * s},
		step{40 * s, "", stop.Stuck, time.Hour},
	)
}

func TestSignalThatCameEarlyIsRepeatedOnce(t *testing.T) {
	const s = time.Second
	c, opts := start(t, lingering("Never")), using(stop.Signal(corev1.SIGTERM))
	c.pod.Status.ContainerStatuses[0].State.Running.StartedAt = metav1.NewTime(c.clock.Now())
	c.expect(t, opts, step{s, term, stop.Asked, 10 * s}, step{10 * s, term, stop.Asked, 10 * s}, step{10 * s, "", stop.Stuck, time.Minute})
}

func TestStrategiesCanChangeMidway(t *testing.T) {
	c := start(t, lingering("Never"))
	c.expect(t, using(stop.Signal(corev1.SIGTERM)), step{0, term, stop.Asked, 10 * time.Second})
	c.expect(t, allThree(), step{time.Second, "", stop.Waiting, 9 * time.Second}, step{9 * time.Second, quit, stop.Asked, 10 * time.Second})
}

func TestPassingFailureIsRetriedBeforeHarsherMeans(t *testing.T) {
	c := start(t, lingering("Never"))
	c.intercept = failing(http.StatusServiceUnavailable, "portforward")
	c.expect(t, allThree(), step{0, "", stop.Waiting, 2 * time.Second}, step{2 * time.Second, "", stop.Waiting, 2 * time.Second})
	c.locked(func() { c.intercept = failing(http.StatusServiceUnavailable, "exec") })
	c.expect(t, allThree(),
		step{7 * time.Second, quit, stop.Asked, 10 * time.Second}, // A late success gets its whole grace period.
		step{10 * time.Second, "", stop.Waiting, 2 * time.Second},
		step{10 * time.Second, "swap", stop.Asked, 40 * time.Second},
	)
}

func TestEndpointAnswers(t *testing.T) {
	for answer, want := range map[string]string{
		"HTTP/1.1 204 No Content\r\n\r\n": "asked to stop by endpoint",
		"":                                "asked to stop by endpoint", // It exited before answering.
		"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\nbye": "asked to stop by endpoint",
		"HTTP/1.1 404 Not Found\r\n\r\n":                      "by image nop (endpoint: it is switched off",
		"HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\n\r\n":  "by image nop (endpoint: POST :15020/quitquitquit answered 302",
		"HTTP/1.1 503 Busy\r\n\r\n":                           "tried again after: POST :15020/quitquitquit answered 503",
		"SSH-2.0\r\n":                                         "tried again after: calling port 15020",
		"refused":                                             "tried again after: nothing listens on port 15020",
	} {
		c := start(t, lingering("Never"))
		c.answer = answer
		result, err := c.stop(t, 0, using(stop.Endpoint(), stop.Image("nop")))
		if actions := c.takeActions(); err != nil || !strings.Contains(result.String(), want) || strings.Count(actions, "POST") != 1 {
			t.Errorf("%q: %v, %v after %s; want %s", answer, result, err, actions, want)
		}
	}
}

// Each fault lasts for ever, so the test ends only if Timeout works.
func TestStopDoesNotHang(t *testing.T) {
	for _, strategy := range []stop.Strategy{stop.Endpoint(), stop.Exec("quit")} {
		for _, fault := range []string{"silent", "no streams", "no upgrade"} {
			c := start(t, lingering("Never"))
			c.answer = fault
			if fault == "no upgrade" {
				c.intercept = failing(http.StatusRequestTimeout, "portforward", "exec")
			}
			begun := time.Now()
			result, err := c.stop(t, 0, stop.Options{Strategies: []stop.Strategy{strategy}, Timeout: 100 * time.Millisecond})
			// The SPDY library gives up by itself after 30 seconds.
			if err != nil || result.Stuck() || result.RequeueAfter == 0 || time.Since(begun) > 25*time.Second {
				t.Errorf("%s: %v, %v after %v", fault, result, err, time.Since(begun))
			}
		}
	}
}

func TestWhatCannotWorkIsSkippedWithoutARequest(t *testing.T) {
	endpoint, signal, image := stop.Endpoint(), stop.Signal(corev1.SIGTERM), stop.Image("nop")
	proxy := tp.Ready("istio-proxy")
	edited := func(pod *corev1.Pod, edit func(*corev1.Pod)) *corev1.Pod { edit(pod); return pod }
	spec := func(edit func(*corev1.PodSpec)) *corev1.Pod {
		return edited(lingering("Never"), func(pod *corev1.Pod) { edit(&pod.Spec) })
	}
	for _, tt := range []struct {
		pod  *corev1.Pod
		opts stop.Options
		want string
	}{
		{lingering("Always"), allThree(), "cannot be stopped (endpoint: the container would only be restarted"},
		{lingering("Never", proxy.Policy("Always")), allThree(), "(image nop: the container would only be restarted"},
		{lingering("Never", proxy.Policy("Never", tp.Rule("RestartAllContainers", "NotIn", 0))), using(signal, image), "could run main again"},
		{lingering("Never", proxy.Policy("Never", tp.Rule("RestartAllContainers", "In", 0))), using(endpoint), "could run main again"},
		{lingering("OnFailure", proxy.With(func(c *corev1.Container) { c.Command = []string{"envoy"} })), using(image), "crash-loop"},
		{spec(func(s *corev1.PodSpec) { s.HostNetwork = true }), using(endpoint), "host's network"},
		{spec(func(s *corev1.PodSpec) { s.HostPID = true }), using(signal), "host's process namespace"},
		{spec(func(s *corev1.PodSpec) { s.ShareProcessNamespace = new(true) }), using(signal), "shares its process namespace"},
		{spec(func(s *corev1.PodSpec) { s.OS = &corev1.PodOS{Name: corev1.Windows} }), using(signal), "Windows"},
		{edited(lingering("Never"), func(p *corev1.Pod) { p.Annotations = nil }), using(endpoint), "no known injector"},
		{lingering("Never", tp.Waiting("istio-proxy", "ContainerCreating")), stop.Options{}, "waiting to be stopped (endpoint: the container is not running"},
		{lingering("Never"), using(stop.Exec("quit").For("other")), "no strategy is for this container"},
		{edited(lingering("Never", tp.Ready("gke-gcsfuse-sidecar")), func(p *corev1.Pod) { p.Annotations["gke-gcsfuse/volumes"] = "true" }), allThree(), "left alone"},
		{tp.New("OnFailure", tp.Exited("main", 1), proxy), allThree(), "no sidecar to stop"},
		{tp.New("Never", tp.Exited("main", 0), proxy.Native()), allThree(), "no sidecar to stop"},
		{edited(lingering("Never"), func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }), allThree(), "no sidecar to stop"},
	} {
		c := start(t, tt.pod)
		c.intercept = func(kind string) int {
			t.Errorf("%s: a request to %s", tt.want, kind)
			return http.StatusTeapot
		}
		if result, err := c.stop(t, 0, tt.opts); err != nil || !strings.Contains(result.String(), tt.want) {
			t.Errorf("%v, %v; want %s", result, err, tt.want)
		}
	}
}

func TestPodChangesUnderTheCall(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"namesake":        func(pod *corev1.Pod) { pod.UID = "uid-2" },
		"main runs again": func(pod *corev1.Pod) { pod.Status.ContainerStatuses[1] = *tp.Running("main").Status },
	} {
		for _, at := range []string{"get", "annotate", "portforward", "exec"} {
			c := start(t, lingering("Never"))
			c.intercept = func(kind string) int {
				switch kind {
				case at:
					change(c.pod)
					c.bump()
				case "portforward":
					return http.StatusForbidden
				}
				return 0
			}
			result, err := c.stop(t, 0, allThree())
			if actions := c.takeActions(); err != nil || len(result.Sidecars) > 0 || actions != "" {
				t.Errorf("%s at %s: %v, %v after %q", name, at, result, err, actions)
			}
		}
	}
}

func TestBadRecordIsIgnored(t *testing.T) {
	attempts := `"attempts":{"endpoint":{"first":"2026-01-01T00:00:00Z","last":"2026-01-01T00:00:00Z"}}`
	for _, record := range []string{
		"junk", "null", `{"v":1,"uid":"uid-1"}`,
		`{"v":1,"uid":"uid-1","sidecars":{"istio-proxy":null}}`, `{"v":1,"uid":"uid-1","sidecars":{"istio-proxy":{}}}`,
		`{"v":2,"uid":"uid-1","sidecars":{"istio-proxy":{` + attempts + `}}}`,
		`{"v":1,"uid":"copied","sidecars":{"istio-proxy":{` + attempts + `}}}`,
		`{"v":1,"uid":"uid-1","sidecars":{"istio-proxy":{` + strings.ReplaceAll(attempts, "2026", "2999") + `}}}`,
	} {
		pod := lingering("Never")
		pod.Annotations[recordKey] = record
		start(t, pod).expect(t, allThree(), step{0, quit, stop.Asked, 10 * time.Second})
	}
}

// docs/formats.md shows this record.
func TestRecordFormat(t *testing.T) {
	c := start(t, lingering("Never"))
	c.answer = "HTTP/1.1 404 Not Found\r\n\r\n"
	c.expect(t, using(stop.Endpoint(), stop.Image("nop")), step{0, quit + ", swap", stop.Asked, 40 * time.Second})
	const at = `"first":"2026-01-01T00:00:00Z","last":"2026-01-01T00:00:00Z"`
	const want = `{"v":1,"uid":"uid-1","sidecars":{"istio-proxy":{"since":"2026-01-01T00:00:00Z","attempts":{` +
		`"endpoint":{` + at + `,"error":"it is switched off: POST :15020/quitquitquit answered 404","final":true},` +
		`"image nop":{` + at + `}}}}}`
	if got := c.snapshot().Annotations[recordKey]; got != want {
		t.Errorf("the record is\n%s, want\n%s", got, want)
	}
}

func TestInterruptedActionIsRepeatedBeforeHarsherMeans(t *testing.T) {
	c := start(t, lingering("Never"))
	outage := false
	c.intercept = func(kind string) int {
		if outage = outage || kind == "portforward"; outage {
			return http.StatusServiceUnavailable
		}
		return 0
	}
	if result, err := c.stop(t, 0, allThree()); !apierrors.IsServiceUnavailable(err) {
		t.Fatalf("during the outage: %v, %v", result, err)
	}
	c.locked(func() { c.intercept = nil })
	c.expect(t, allThree(),
		step{0, "", stop.Waiting, 10 * time.Second},
		step{10 * time.Second, quit, stop.Asked, 10 * time.Second},
		step{10 * time.Second, term, stop.Asked, 10 * time.Second},
	)
}

func TestSidecarThatExitsDuringTheCallIsReported(t *testing.T) {
	c := start(t, lingering("Never"))
	c.intercept = func(string) int {
		if len(c.actions) > 0 && c.pod.Status.ContainerStatuses[0].Ready {
			c.pod.Status.ContainerStatuses[0] = *tp.Exited("istio-proxy", 0).Status
			c.bump()
		}
		return 0
	}
	c.expect(t, allThree(), step{0, quit, stop.Asked, 10 * time.Second})
}

func TestRecordThatNeverSticksDoesNotSpin(t *testing.T) {
	for kept := range int32(2) {
		c := newCluster(lingering("Never"))
		c.Close()
		var patches atomic.Int32
		c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPatch && patches.Add(1) > kept {
				r.Method = http.MethodGet // As if a webhook had undone it.
			}
			c.ServeHTTP(w, r)
		}))
		t.Cleanup(c.Close)
		c.expect(t, allThree(), step{0, quit, stop.Asked, 10 * time.Second})
	}
}

func TestExecKeepsArgumentsAsTextAndOffThePod(t *testing.T) {
	c := start(t, lingering("Never"))
	opts := using(stop.Exec("quit", "--token=s3cret&command=x", "$(id) *"), stop.Exec("quit", "--now"))
	c.expect(t, opts, step{0, "quit|--token=s3cret&command=x|$(id) *", stop.Asked, 10 * time.Second}, step{10 * time.Second, "quit|--now", stop.Asked, 10 * time.Second})
	if record := c.snapshot().Annotations[recordKey]; strings.Contains(record, "s3cret") {
		t.Errorf("the record is %s", record)
	}
}

func TestDrainTimeIsAdded(t *testing.T) {
	pod := lingering("Never", tp.Ready("consul-dataplane"))
	pod.Annotations["consul.hashicorp.com/connect-inject-status"] = "injected"
	pod.Annotations["consul.hashicorp.com/sidecar-proxy-lifecycle-graceful-port"] = "22"
	start(t, pod).expect(t, allThree(), step{0, "POST localhost:20600/graceful_shutdown", stop.Asked, 40 * time.Second})
}

func TestErrors(t *testing.T) {
	c := start(t, lingering("Never"))
	for code, is := range map[int]func(error) bool{http.StatusConflict: apierrors.IsConflict, http.StatusInternalServerError: apierrors.IsInternalError} {
		c.locked(func() { c.intercept = failing(code, "annotate") })
		if _, err := c.stop(t, 0, allThree()); !is(err) || c.takeActions() != "" {
			t.Errorf("status %d: error %v", code, err)
		}
	}

	stopper, err := stop.New(c.config(), stop.Options{})
	if err != nil {
		t.Fatal(err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := stopper.Stop(cancelled, c.snapshot(), sidecar.Named("main")); !errors.Is(err, context.Canceled) {
		t.Errorf("with an ended context: %v", err)
	}
	noUID := c.snapshot()
	noUID.UID = ""
	for want, pod := range map[string]*corev1.Pod{"nil": nil, "no UID": noUID, `["main"]`: tp.New("Never", tp.Ready("other"))} {
		if _, err := stopper.Stop(t.Context(), pod, sidecar.Named("main")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %s", err, want)
		}
	}
}

func TestNewRejects(t *testing.T) {
	for want, opts := range map[string]stop.Options{
		"Strategies[1]: it is the zero": using(stop.Endpoint(), stop.Strategy{}),
		`"" is not an image`:            using(stop.Image("")),
		`"nop " is not an image`:        using(stop.Image("nop ")),
		"no command":                    using(stop.Exec()),
		`"SIGKILL" is not one of`:       using(stop.Signal(corev1.SIGKILL)),
		`"TERM; id" is not one of`:      using(stop.Signal("TERM; id")),
		"no container is named":         using(stop.Endpoint().For()),
		"negative":                      {Grace: -1},
	} {
		if _, err := stop.New(&rest.Config{}, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %s", err, want)
		}
	}
	if _, err := stop.New(nil, stop.Options{}); err == nil {
		t.Error("a nil config is accepted")
	}
}
