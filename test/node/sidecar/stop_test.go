//go:build node

package sidecar

import (
	"fmt"
	"net/http"
	"path"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
)

// So that the time is the strategy's and not a busy node's, this test runs alone, and starts all its pods before it stops
// them one by one.
func TestEachStrategyEndsThePod(t *testing.T) {
	type trial struct {
		name string
		code int
		c    *controller
		r    *run
	}
	var trials []trial
	for _, tt := range []struct {
		name     string
		strategy stop.Strategy
		needs    []string
	}{
		{"endpoint", stop.Endpoint(), []string{"portforward"}},
		{"signal", stop.Signal(corev1.SIGTERM), []string{"exec"}},
		{"exec", stop.Exec("wget", "-qO-", "--post-data=", "http://127.0.0.1:15020/quitquitquit"), []string{"exec"}},
		{"image", stop.Image(node.Nop(t)), nil},
	} {
		for _, code := range []int{0, 3} {
			trials = append(trials, trial{
				fmt.Sprint(tt.name, "/exit", code), code,
				newController(t, stop.Options{Strategies: []stop.Strategy{tt.strategy}}, tt.needs...),
				start(t, workPod(t, "Never", fmt.Sprint("echo worked; exit ", code)), node.Istio(t)),
			})
		}
	}
	for _, tt := range trials {
		tt.r.until("main to be done", func() bool { return tt.r.view().MainDone() })
	}
	for _, tt := range trials {
		t.Run(tt.name, func(t *testing.T) {
			r := tt.r
			r.T = t
			r.wantOutcome(tt.code)
			begun := time.Now()
			r.until("the pod to end", func() bool { tt.c.reconcile(r); return r.finished() })
			took := time.Since(begun)
			t.Logf("the pod ended %.1f s after the first call of Stop", took.Seconds())
			if took > 10*time.Second {
				t.Error("want at most 10 s")
			}
			r.wantOutcome(tt.code)
			if proxy := r.container("istio-proxy"); proxy.State != sidecar.StateSucceeded {
				t.Error(proxy)
			}
			log, err := r.pods.GetLogs(r.pod.Name, &corev1.PodLogOptions{Container: "work"}).DoRaw(t.Context())
			if string(log) != "worked\n" {
				t.Errorf("main's log is %q, %v", log, err)
			}
		})
	}
	kube.Eventually(t, "the connections' goroutines to end", func() bool {
		var stacks strings.Builder
		return pprof.Lookup("goroutine").WriteTo(&stacks, 1) == nil && !strings.Contains(stacks.String(), "spdy")
	})
}

func TestDifficultSidecars(t *testing.T) {
	t.Parallel()
	endpoint, signal, image := stop.Endpoint(), stop.Signal(corev1.SIGTERM), stop.Image(node.Nop(t))
	shell := func(script string) func(*corev1.Pod) { return adding(node.Shell(t, "agent", script)) }
	ownCommand := node.Shell(t, "agent", node.Deaf)
	ownCommand.Command, ownCommand.Args = ownCommand.Args, nil
	linkerd := func(script string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			adding(node.Shell(t, "linkerd-proxy", script))(pod)
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "linkerd.io/proxy-version", "test")
		}
	}
	both := func(first, second func(*corev1.Pod)) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { first(pod); second(pod) }
	}
	native := func(pod *corev1.Pod) {
		mesh := node.Shell(t, "mesh", node.Deaf)
		mesh.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, mesh)
	}
	// As Linkerd and Istio add, to hold later containers back. It fails in the swapped image.
	hooked := node.Shell(t, "agent", node.Cooperative)
	hooked.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/bin/true"}}}}
	const exits143 = `trap 'exit 143' TERM; sleep 100000 & wait`
	local := node.Shell(t, "agent", exits143)
	local.ImagePullPolicy = corev1.PullNever
	type list = []stop.Strategy

	for _, tt := range []struct {
		name       string
		policy     corev1.RestartPolicy
		inject     func(*corev1.Pod)
		strategies list
		denied     bool
		phase      corev1.PodPhase // Running means stuck.
		says       string
	}{
		{"ignores signals", "Never", shell(node.Deaf), list{signal, image}, false, "Succeeded", "signal SIGTERM: it had no effect within 4s"},
		{"ignores signals, no image", "Never", shell(node.Deaf), list{endpoint, signal}, false, "Running", "it had no effect"},
		{"own command", "Never", adding(ownCommand), list{image}, false, "Failed", "asked to stop by image"},
		{"own command, OnFailure", "OnFailure", adding(ownCommand), list{image}, false, "Running", "its own command"},
		{"endpoint answers 404", "Never", linkerd(node.Server(4191, "/other")), list{endpoint, signal}, false, "Succeeded", "switched off: POST :4191/shutdown answered 404"},
		{"endpoint does not listen", "Never", linkerd(node.Cooperative), list{endpoint, signal}, false, "Succeeded", "nothing listens on port 4191"},
		{"beside a native", "Never", both(native, node.Istio(t)), list{endpoint}, false, "Succeeded", "istio-proxy: asked to stop by endpoint"},
		{"two at once", "Never", both(shell(node.Cooperative), node.Istio(t)), nil, false, "Succeeded", "agent: asked to stop by signal"},
		{"exits 143", "Never", shell(exits143), list{signal}, false, "Failed", "asked to stop by signal"},
		{"OnFailure", "OnFailure", node.Istio(t), list{endpoint}, false, "Succeeded", "asked to stop by endpoint"},
		{"OnFailure, exits 143", "OnFailure", shell(exits143), list{signal, image}, false, "Succeeded", "the kubelet"},
		{"OnFailure, exits 143, no image", "OnFailure", shell(exits143), list{signal}, false, "Running", "the kubelet"},
		{"OnFailure, postStart hook", "OnFailure", adding(hooked), list{image}, false, "Succeeded", "asked to stop by image"},
		{"OnFailure, image is missing", "OnFailure", adding(local), list{stop.Image("localhost/absent:1")}, false, "Running", "ErrImageNeverPull"},
		{"no such command", "Never", shell(node.Cooperative), list{stop.Exec("quit"), signal}, false, "Succeeded", "the container has no quit"},
		{"command fails", "Never", shell(node.Cooperative), list{stop.Exec("sh", "-c", `printf 'no\033\nway' >&2; exit 2`), signal}, false, "Succeeded", "sh exited with code 2: no way"},
		{"no permission", "Never", node.Istio(t), list{endpoint, signal, image}, true, "Succeeded", `cannot create resource "pods/exec"`},
		{"shared processes", "Never", both(shell(node.Cooperative), func(pod *corev1.Pod) { pod.Spec.ShareProcessNamespace = new(true) }),
			list{signal, image}, false, "Succeeded", "process 1 is not the sidecar"},
		{"never started", "Never", adding(corev1.Container{Name: "agent", Image: "localhost/absent:1", ImagePullPolicy: corev1.PullNever}),
			list{signal, image}, false, "Succeeded", "the container is not running"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			needs := []string{"portforward", "exec"}
			if tt.denied {
				needs = nil
			}
			c := newController(t, stop.Options{Strategies: tt.strategies, Grace: 4 * time.Second}, needs...)
			r := start(t, workPod(t, tt.policy, "true"), tt.inject)
			r.until("the pod to end or be stuck", func() bool {
				c.reconcile(r)
				// A busy node may take longer than the grace period, so stuck counts only where it is expected.
				return r.finished() || tt.phase == corev1.PodRunning && c.result.Stuck() && strings.Contains(c.result.String(), tt.says)
			})
			if log := strings.Join(c.log, "\n"); r.pod.Status.Phase != tt.phase || !strings.Contains(log, tt.says) || strings.Contains(log, "mesh") {
				t.Errorf("phase %s; want %s, and a report of %q", r.pod.Status.Phase, tt.phase, tt.says)
			}
			r.wantOutcome(0)
		})
	}
}

// The sidecar listens on 127.0.0.1 only, so only port-forward reaches it.
func TestCallersOwnEndpointOnLocalhost(t *testing.T) {
	t.Parallel()
	c := newController(t, stop.Options{Strategies: []stop.Strategy{stop.Endpoint()}}, "portforward")
	c.main = c.main.WithInjectors(sidecar.Injector{
		Name: "Acme", Container: "acme-*", Shutdown: sidecar.Endpoint{Method: "GET", Port: 7000, Path: "/quit"},
	})
	r := start(t, workPod(t, "Never", "true"), adding(node.Shell(t, "acme-agent",
		`mkdir /www; touch /www/quit /log; httpd -f -vv -p 127.0.0.1:7000 -h /www 2>/log & until grep -q url:/quit /log; do sleep 0.2; done`)))
	r.until("the pod to end", func() bool { c.reconcile(r); return r.finished() })
	if r.pod.Status.Phase != corev1.PodSucceeded {
		t.Errorf("phase %s", r.pod.Status.Phase)
	}
}

func TestRetriedMainKeepsItsSidecars(t *testing.T) {
	t.Parallel()
	for name, retry := range map[string]func(*corev1.Pod){
		"OnFailure": func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure },
		"own policy": func(pod *corev1.Pod) {
			pod.Spec.Containers[0].RestartPolicy = new(corev1.ContainerRestartPolicyOnFailure)
		},
		"rule": func(pod *corev1.Pod) {
			pod.Spec.Containers[0].RestartPolicy = new(corev1.ContainerRestartPolicyNever)
			pod.Spec.Containers[0].RestartPolicyRules = []corev1.ContainerRestartRule{{
				Action: "Restart", ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: "In", Values: []int32{42}},
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The first attempt fails. The second succeeds if the proxy is still there.
			pod := workPod(t, "Never", `[ -e /dev/shm/tried ] || { touch /dev/shm/tried; exit 42; }
wget -O- http://127.0.0.1:15020/ 2>&1 | grep 404`)
			retry(pod)
			c := newController(t, stop.Options{}, "portforward")
			r := start(t, pod, node.Istio(t))
			var sawFailure bool
			r.until("the pod to end", func() bool {
				c.reconcile(r)
				work := r.container("work")
				sawFailure = sawFailure || work.State == sidecar.StateRestarting
				if c.log != nil && work.State != sidecar.StateSucceeded {
					t.Fatalf("%s, yet %s", work, c.log)
				}
				return r.finished()
			})
			if restarts := r.container("work").Status.RestartCount; !sawFailure || restarts != 1 {
				t.Errorf("saw main between attempts: %t; it was restarted %d times", sawFailure, restarts)
			}
			r.wantOutcome(0)
		})
	}
}

// Exec and port-forward find a pod by its name alone.
func TestNamesakeIsNotHit(t *testing.T) {
	t.Parallel()
	for subresource, strategy := range map[string]stop.Strategy{"portforward": stop.Endpoint(), "exec": stop.Signal(corev1.SIGTERM)} {
		t.Run(subresource, func(t *testing.T) {
			t.Parallel()
			r := start(t, workPod(t, "Never", "true"), node.Istio(t))
			r.until("main to be done", func() bool { return r.view().MainDone() })

			// Stop is held up just before it connects, while the pod is replaced.
			connecting, replaced := make(chan struct{}), make(chan struct{})
			config := node.Config(t)
			config.Wrap(func(next http.RoundTripper) http.RoundTripper {
				return kube.RoundTripper(func(request *http.Request) (*http.Response, error) {
					if path.Base(request.URL.Path) != subresource {
						return next.RoundTrip(request)
					}
					close(connecting)
					<-replaced
					response, err := next.RoundTrip(request)
					if err != nil || response.StatusCode != http.StatusSwitchingProtocols {
						t.Errorf("the namesake was never within reach: %v, %v", response, err)
					}
					return response, err
				})
			})
			stopper, err := stop.New(config, stop.Options{Strategies: []stop.Strategy{strategy}, Timeout: 10 * time.Minute})
			if err != nil {
				t.Fatal(err)
			}
			stopped := make(chan error, 1)
			go func(pod *corev1.Pod) {
				_, err := stopper.Stop(t.Context(), pod, sidecar.Recorded())
				stopped <- err
			}(r.pod)
			select {
			case <-connecting:
			case err := <-stopped:
				t.Fatalf("Stop did not connect: %v", err)
			}
			r.delete()
			// Its main waits at the gate, and then succeeds if the proxy is still there.
			twin := workPod(t, "Never", "sleep 1; wget -O- http://127.0.0.1:15020/ 2>&1 | grep 404")
			var gate sidecar.Gate
			if err := gate.Hold(twin, sidecar.Recorded()); err != nil {
				t.Fatal(err)
			}
			if _, err := r.pods.Create(t.Context(), twin, metav1.CreateOptions{}); err != nil {
				t.Fatal(err)
			}
			r.until("the namesake's proxy", func() bool { return r.view().SidecarsReady() })
			close(replaced)
			if err := <-stopped; err != nil {
				t.Error(err)
			}
			r.until("the namesake's main to be done", func() bool {
				r.tend(gate)
				return r.view().MainDone()
			})
			r.wantOutcome(0)
		})
	}
}
