package merge_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
)

// The tour's merge story reads the same on a real cluster as in memory, and removes its namespace.
func TestTour(t *testing.T) {
	env, kubeconfig := apiserver.Start(t, nil), filepath.Join(t.TempDir(), "kubeconfig")
	check(os.WriteFile(kubeconfig, env.KubeConfig, 0o600))
	story := func(args ...string) string {
		cmd := exec.Command("go", append([]string{"run", "./examples/tour"}, args...)...)
		cmd.Dir = "../.."
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		first, _, _ := strings.Cut(string(out), "\n\n")
		return first
	}
	onCluster := story("-kubeconfig", kubeconfig)
	where := regexp.MustCompile(`On \S+ in namespace (\S+),.*\n`).FindStringSubmatch(onCluster)
	if where == nil {
		t.Fatalf("it names no namespace:\n%s", onCluster)
	}
	if diff := cmp.Diff(story(), strings.Replace(onCluster, where[0], "", 1)); diff != "" {
		t.Errorf("(-memory +cluster):\n%s", diff)
	}

	// No controller runs here that would empty the namespace.
	s := site{must(client.New(env.Config, client.Options{})), t, where[1]}
	var namespace corev1.Namespace
	var deployment appsv1.Deployment
	s.ok(s.Get(t.Context(), client.ObjectKey{Name: s.namespace}, &namespace))
	s.ok(s.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: "app"}, &deployment))
	// The create, the stranger's mount and the edit are the only writes.
	if namespace.DeletionTimestamp == nil || deployment.Generation != 3 {
		t.Errorf("the namespace is %s, and the Deployment has generation %d", namespace.Status.Phase, deployment.Generation)
	}
}
