// Package apiserver runs a real kube-apiserver and etcd for tests, through envtest.
//
// The programs come from $KUBEBUILDER_ASSETS, which make test fills. No controller runs: nothing collects garbage,
// makes pods or finishes deleting a namespace.
package apiserver

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

var shared struct {
	once sync.Once
	env  *envtest.Environment
	err  error
}

// Main is the body of a TestMain. It stops the server that [Config] started.
func Main(m *testing.M) {
	code := m.Run()
	if shared.env != nil {
		if err := shared.env.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping the API server:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Config returns an administrator's access, with no rate limit, to a server that the package's tests share.
// The first call starts it.
func Config(tb testing.TB) *rest.Config {
	tb.Helper()
	shared.once.Do(func() { shared.env, shared.err = start(nil) })
	if shared.err != nil {
		tb.Fatal(shared.err)
	}
	return rest.CopyConfig(shared.env.Config)
}

// Start runs a server for this test alone, for tests that restart it or change its flags in configure,
// which may be nil.
func Start(tb testing.TB, configure func(*envtest.Environment)) *envtest.Environment {
	tb.Helper()
	env, err := start(configure)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := env.Stop(); err != nil {
			tb.Errorf("stopping the API server: %v", err)
		}
	})
	return env
}

func start(configure func(*envtest.Environment)) (*envtest.Environment, error) {
	env := &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	env.ControlPlane.GetAPIServer().Configure().Set("shutdown-watch-termination-grace-period", "1s")
	if configure != nil {
		configure(env)
	}
	if _, err := env.Start(); err != nil {
		return nil, fmt.Errorf("starting the API server (make test builds it and sets KUBEBUILDER_ASSETS): %w", err)
	}
	env.Config.QPS = -1
	env.Config.WarningHandler = rest.NoWarnings{}
	return env, nil
}
