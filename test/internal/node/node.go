// Package node gives tests the cluster that make test-node provides: a real kubelet and container runtime.
//
// Tests that use it have the build tag node. It never reads $KUBECONFIG or ~/.kube/config, so that tests touch only a
// cluster that was named for them.
package node

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func setting(tb testing.TB, name string) string {
	tb.Helper()
	value := os.Getenv(name)
	if value == "" {
		tb.Fatalf("%s is not set: run make test-node, and see docs/testing.md", name)
	}
	return value
}

func loader(tb testing.TB) clientcmd.ClientConfig {
	tb.Helper()
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{ExplicitPath: setting(tb, "EVENKEEL_KUBECONFIG")},
		&clientcmd.ConfigOverrides{CurrentContext: os.Getenv("EVENKEEL_CONTEXT")},
	)
}

// Config returns an administrator's access to the cluster, with no rate limit.
func Config(tb testing.TB) *rest.Config {
	tb.Helper()
	config, err := loader(tb).ClientConfig()
	if err != nil {
		tb.Fatal(err)
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return config
}

// Kubeconfig returns the path of a kubeconfig that acts as user, such as system:serviceaccount:NAMESPACE:NAME, for a
// program that the test starts.
func Kubeconfig(tb testing.TB, user string) string {
	tb.Helper()
	config, err := loader(tb).RawConfig()
	if err != nil {
		tb.Fatal(err)
	}
	config.CurrentContext = cmp.Or(os.Getenv("EVENKEEL_CONTEXT"), config.CurrentContext)
	if err := clientcmdapi.MinifyConfig(&config); err != nil {
		tb.Fatal(err)
	}
	for _, auth := range config.AuthInfos {
		auth.Impersonate = user
	}
	path := filepath.Join(tb.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(config, path); err != nil {
		tb.Fatal(err)
	}
	return path
}

// Busybox returns an image that has busybox's programs and no entrypoint, so a container's args are its command.
func Busybox(tb testing.TB) string { return setting(tb, "EVENKEEL_BUSYBOX_IMAGE") }

// Nop returns an image with no shell, whose entrypoint ignores its arguments and exits 0.
func Nop(tb testing.TB) string { return setting(tb, "EVENKEEL_NOP_IMAGE") }

// Namespace is like [kube.Namespace], and also waits until pods can be made there.
func Namespace(tb testing.TB) string {
	tb.Helper()
	config := Config(tb)
	namespace := kube.Namespace(tb, config)
	accounts := kubernetes.NewForConfigOrDie(config).CoreV1().ServiceAccounts(namespace)
	kube.Eventually(tb, "the default service account", func() bool {
		_, err := accounts.Get(tb.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	return namespace
}

// RestartAPIServer kills the API server and waits until its successor is ready. On a cluster that is not the tests'
// own, it does nothing and returns false. The node takes longer to recover from each restart than from the last.
func RestartAPIServer(tb testing.TB) bool {
	tb.Helper()
	dir := os.Getenv("EVENKEEL_CLUSTER_DIR")
	if dir == "" {
		return false
	}
	current := func() int {
		data, _ := os.ReadFile(filepath.Join(dir, "apiserver.pid"))
		pid, _ := strconv.Atoi(strings.TrimSpace(string(data))) // 0 while the file is being written.
		return pid
	}
	old := current()
	if old <= 0 {
		tb.Fatalf("%s names no API server", dir)
	}
	process, err := os.FindProcess(old)
	if err == nil {
		err = process.Signal(syscall.SIGKILL)
	}
	if err != nil {
		tb.Fatalf("killing the API server: %v", err)
	}
	client := kubernetes.NewForConfigOrDie(Config(tb)).RESTClient()
	kube.Eventually(tb, "the API server to come back", func() bool {
		return current() != old && client.Get().AbsPath("/readyz").Do(tb.Context()).Error() == nil
	})
	return true
}
