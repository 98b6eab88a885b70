package node

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Scripts for [Shell].
const (
	// Cooperative runs until SIGTERM, and then exits 0.
	Cooperative = `trap 'exit 0' TERM; sleep 100000 & wait`
	// Deaf ignores SIGTERM.
	Deaf = `trap '' TERM; sleep 100000 & wait`
)

// Shell returns a container whose first process is a shell that runs script. It has args and no command, so an
// image swap replaces what it runs.
func Shell(tb testing.TB, name, script string) corev1.Container {
	return corev1.Container{Name: name, Image: Busybox(tb), Args: []string{"sh", "-c", script}}
}

// Server returns a script that serves HTTP on port. It exits 0 on SIGTERM, or after answering a POST to the path quit.
// Any other request gets 404.
func Server(port int, quit string) string {
	return fmt.Sprintf(`trap 'exit 0' TERM
cat >/serve <<'END'
#!/bin/sh
read -r request
while read -r header && [ ${#header} -gt 1 ]; do :; done
case $request in
'POST %s '*) printf 'HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n'; sleep 0.2; kill 1 ;;
*) printf 'HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n' ;;
esac
END
chmod +x /serve
nc -ll -p %d -e /serve &
wait`, quit, port)
}

// Istio returns a mutation for [Inject] that stands in for Istio's: it puts a regular container named istio-proxy
// first, which quits on Istio's endpoint or on SIGTERM, and it leaves Istio's mark.
func Istio(tb testing.TB) func(*corev1.Pod) {
	proxy := Shell(tb, "istio-proxy", Server(15020, "/quitquitquit"))
	return func(pod *corev1.Pod) {
		pod.Spec.Containers = append([]corev1.Container{proxy}, pod.Spec.Containers...)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "sidecar.istio.io/status", `{"containers":["istio-proxy"]}`)
	}
}
