package selector_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/evenkeel-k8s/evenkeel/selector/audit"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// install builds the command as its users do.
func install(tb testing.TB) string {
	bin := tb.TempDir()
	cmd := exec.Command("go", "install", "./examples/selector-audit")
	cmd.Dir, cmd.Env = "../..", append(cmd.Environ(), "GOBIN="+bin)
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(bin, "selector-audit")
}

// kubeconfig writes one whose current context has the namespace, and whose context "other" has none.
func kubeconfig(tb testing.TB, config *rest.Config, namespace string) string {
	path := filepath.Join(tb.TempDir(), "kubeconfig")
	must(tb, clientcmd.WriteToFile(api.Config{
		Clusters: map[string]*api.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*api.AuthInfo{"test": {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Impersonate: config.Impersonate.UserName,
		}},
		Contexts: map[string]*api.Context{
			"test":  {Cluster: "test", AuthInfo: "test", Namespace: namespace},
			"other": {Cluster: "test", AuthInfo: "test"},
		},
		CurrentContext: "test",
	}, path))
	return path
}

func TestCommandReadsALiveCluster(t *testing.T) {
	c, admin, command := newSite(t), apiserver.Config(t), install(t)
	_, err := envtest.InstallCRDs(admin, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "verticalpodautoscalers.autoscaling.k8s.io",
			Annotations: map[string]string{"api-approved.kubernetes.io": "unapproved, for a test"},
		},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "autoscaling.k8s.io", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "VerticalPodAutoscaler", Plural: "verticalpodautoscalers"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}}})
	must(t, err)
	c.vpaStory()
	c.create(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": map[string]any{"name": "probe"},
		"spec": map[string]any{"targetRef": map[string]any{"apiVersion": "apps/v1", "kind": "Deployment", "name": "probe"}},
	}})
	blinkered := kube.User(t, admin, rbacv1.PolicyRule{APIGroups: []string{"", "apps"}, Resources: []string{"*"}, Verbs: []string{"list"}})

	kinds := filepath.Join(t.TempDir(), "kinds.yaml")
	must(t, os.WriteFile(kinds, []byte("- {group: example.test, kind: Misspelt, template: spec.template}"), 0o600))

	both := []string{"vpa-foreign-pods VerticalPodAutoscaler Deployment StatefulSet", "workload-overlap Deployment StatefulSet"}
	for _, run := range []struct {
		config  *rest.Config
		args    string
		code    int
		want    []string
		problem string
		read    int
	}{
		{admin, "", 1, both, "", 7},
		{admin, "--chunk-size 1", 1, both, "", 7},
		{admin, "--context other -n " + c.namespace, 1, both, "", 7},
		{admin, "--context other -A", 1, both, "", 0},
		{admin, "-n kube-public", 0, nil, "no objects", 0},
		{admin, "-n misspelt", 2, nil, `namespaces "misspelt" not found`, 0},
		{admin, "--kinds " + kinds, 2, both, "does not serve Misspelt.example.test", 7},
		{blinkered, "", 2, both[1:], "listing verticalpodautoscalers.autoscaling.k8s.io: verticalpodautoscalers.autoscaling.k8s.io is forbidden", 6},
	} {
		var stderr strings.Builder
		cmd := exec.Command(command, append(strings.Fields(run.args), "-o", "json", "--kubeconfig", kubeconfig(t, run.config, c.namespace))...)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			must(t, err)
		}
		var report struct {
			Findings    []audit.Finding
			ObjectsRead int
		}
		if len(out) > 0 {
			must(t, json.Unmarshal(out, &report))
		}
		var got []string
		for _, f := range report.Findings {
			line := string(f.Rule)
			for _, ref := range f.Objects {
				line += " " + ref.Kind
			}
			if f.Objects[0].Namespace == c.namespace {
				got = append(got, line)
			}
		}
		if code := cmd.ProcessState.ExitCode(); code != run.code || !slices.Equal(got, run.want) || run.read > 0 && report.ObjectsRead != run.read ||
			!strings.Contains(stderr.String(), run.problem) || run.problem == "" && stderr.Len() > 0 {
			t.Errorf("%q: exit %d after %d objects, findings %q\n%s", run.args, code, report.ObjectsRead, got, &stderr)
		}
	}
}

// The audit foresees the labels that the server gives a Job, and that it refuses to evict a pod with two budgets.
func TestAuditForeseesTheServer(t *testing.T) {
	c := newSite(t)
	job := &batchv1.Job{ObjectMeta: c.meta("seed", nil, nil), Spec: batchv1.JobSpec{Template: template("seed", labels.Set{"app": "store"})}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	budget := func(name string, set labels.Set) *policyv1.PodDisruptionBudget {
		return &policyv1.PodDisruptionBudget{
			ObjectMeta: c.meta(name, nil, nil),
			Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(0)), Selector: metav1.SetAsLabelSelector(set)},
		}
	}
	byName, byOldName := budget("a", labels.Set{batchv1.JobNameLabel: "seed"}), budget("b", labels.Set{"job-name": "seed"})
	objects := []runtime.Object{job, byName, byOldName}
	expectOverlap := func(when string) {
		if findings, err := audit.Run(objects, audit.Options{}); err != nil || len(findings) != 1 || findings[0].Rule != audit.BudgetOverlap {
			t.Errorf("%s: %v, %v", when, findings, err)
		}
	}
	expectOverlap("as manifests")

	c.create(job)
	c.create(byName)
	c.create(byOldName)
	pod := c.pod("seed-x", job.Spec.Template.Labels, job)
	pod.Status.Phase = corev1.PodRunning
	must(t, c.Status().Update(t.Context(), pod))
	objects = append(objects, pod)
	expectOverlap("as stored")
	err := c.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{})
	if err == nil || !strings.Contains(err.Error(), "more than one PodDisruptionBudget") {
		t.Errorf("evicting: %v", err)
	}
}
