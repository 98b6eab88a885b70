package operator

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// A Process is one run of the operator.
type Process struct {
	site           *Site
	cmd            *exec.Cmd
	metrics, pprof string
	exited         chan struct{}
	killed         bool
}

// Start runs the operator until [Process.Kill] or the end of the test. A test that fails gets the end of its log.
func (s *Site) Start() *Process {
	s.tb.Helper()
	p := &Process{site: s, exited: make(chan struct{})}
	var listeners []net.Listener // They stay open until both have a port, so that the two differ.
	for _, address := range []*string{&p.metrics, &p.pprof} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		s.Must(err)
		*address, listeners = listener.Addr().String(), append(listeners, listener)
	}
	for _, listener := range listeners {
		s.Must(listener.Close())
	}
	log, err := os.CreateTemp(s.dir, "log")
	s.Must(err)
	defer log.Close()
	p.cmd = exec.Command(filepath.Join(s.dir, "operator"), "-kubeconfig", filepath.Join(s.dir, "kubeconfig"),
		"-metrics-bind-address", p.metrics, "-pprof-bind-address", p.pprof)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	s.Must(p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Kill looks at how it ended.
	}()
	s.tb.Cleanup(func() {
		last := !p.killed
		p.Kill()
		data, _ := os.ReadFile(log.Name())
		if text := string(data); strings.Contains(text, "panic") || last && s.tb.Failed() {
			s.tb.Errorf("the operator's log ends:\n%s", text[max(len(text)-6000, 0):])
		}
	})
	return p
}

// Kill sends SIGKILL, and waits for the process to end. It fails the test if the process has ended by itself.
func (p *Process) Kill() {
	if p.killed {
		return
	}
	p.killed = true
	_ = p.cmd.Process.Kill() // It may have ended.
	if <-p.exited; p.cmd.ProcessState.Exited() {
		p.site.tb.Errorf("the operator ended by itself: %s", p.cmd.ProcessState)
	}
}

func (p *Process) get(address, path string) (body string) {
	p.site.tb.Helper()
	kube.Eventually(p.site.tb, "the operator to serve "+path, func() bool {
		select {
		case <-p.exited:
			p.site.tb.Fatalf("the operator has ended: %s", p.cmd.ProcessState)
		default:
		}
		response, err := http.Get("http://" + address + path)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		body = string(data)
		return err == nil && response.StatusCode == http.StatusOK
	})
	return body
}

// Metric returns the sum of the series that begin with prefix.
func (p *Process) Metric(prefix string) (sum float64) {
	p.site.tb.Helper()
	for line := range strings.Lines(p.get(p.metrics, "/metrics")) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			p.site.Must(err)
			sum += value
		}
	}
	return sum
}

// Passes returns how many times the process has reconciled a pool.
func (p *Process) Passes() int {
	return int(p.Metric(`controller_runtime_reconcile_total{controller="workerpool"`))
}

// AwaitPasses waits until the process has made n passes in all, and has no more under way or queued.
func (p *Process) AwaitPasses(n int) {
	p.site.tb.Helper()
	kube.Eventually(p.site.tb, fmt.Sprint(n, " passes"), func() bool {
		return p.Passes() >= n && p.Metric("workqueue_depth")+p.Metric("controller_runtime_active_workers") == 0
	})
}

// A Footprint is what a process holds after a garbage collection.
type Footprint struct {
	HeapMiB, ResidentMiB float64
	Goroutines           int
	Time                 time.Time
}

func (f Footprint) String() string {
	return fmt.Sprintf("%.2f MiB of live heap, %.0f MiB resident, %d goroutines", f.HeapMiB, f.ResidentMiB, f.Goroutines)
}

// Footprint collects garbage, and measures what is left.
func (p *Process) Footprint() Footprint {
	p.site.tb.Helper()
	for range 3 { // Pools and weak tables let go only in later cycles.
		p.get(p.pprof, "/debug/pprof/heap?gc=1")
	}
	return Footprint{
		HeapMiB:     p.Metric("go_gc_heap_live_bytes") / (1 << 20),
		ResidentMiB: p.Metric("process_resident_memory_bytes") / (1 << 20),
		Goroutines:  int(p.Metric("go_goroutines")),
		Time:        time.Now(),
	}
}
