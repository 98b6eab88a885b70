package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/internal/corpus"
)

const (
	service = `apiVersion: v1
kind: Service
metadata: {name: store}
spec:
  selector: {app: store}
  ports: [{port: 80}]
`
	server = `apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  selector:
    matchLabels: {app: store, role: server}
  template:
    metadata:
      labels: {app: store, role: server}
`
	job = `apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec:
  template:
    metadata:
      labels: {app: store}
`
	all = service + "---\n" + server + "---\n" + job
)

// execute runs the command in a new folder that holds files, given as names and contents in turn.
func execute(t *testing.T, args, stdin string, files ...string) (code int, stdout, stderr string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.MkdirAll(filepath.Dir(files[i]), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out, errOut bytes.Buffer
	code = run(t.Context(), strings.Fields(args), strings.NewReader(stdin), &out, &errOut)
	return code, out.String(), errOut.String()
}

func TestFolderAsText(t *testing.T) {
	code, stdout, stderr := execute(t, "-n shop deploy", "",
		"deploy/store.yaml", "---\n"+service+"---\n---\n# a comment\n---\n"+server, "deploy/hooks/seed.YML", job,
		"deploy/Chart.yaml", "apiVersion: v2\nname: store", "deploy/README.md", "{", "deploy/.git/x.yaml", "{",
		"deploy/empty.yaml", "")
	const want = `error [service-selects-job] The selector of Service store also matches the pods of Job seed, which run once.
  objects   Service shop/store (deploy/store.yaml:1)
            Job shop/seed (deploy/hooks/seed.YML:1)
  selector  app=store
  labels    app=store
  effect    While such a pod runs it is an endpoint, and its share of the connections fails.
  fix       Narrow the Service's selector, or take the label off the pods that run once. The label role=server tells them apart.

3 objects: 1 error, 0 warnings, 0 info.
`
	if diff := cmp.Diff(want, stdout); diff != "" || code != 1 || stderr != "selector-audit: deploy/Chart.yaml:1: skipped, not a Kubernetes object\n" {
		t.Errorf("exit %d, %s\n%s", code, stderr, diff)
	}
}

func TestEveryFormGivesTheSameFinding(t *testing.T) {
	var items []string
	for _, document := range []string{service, server, job} {
		data, _ := yaml.YAMLToJSON([]byte(document))
		items = append(items, string(data))
	}
	list := `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(items, ",\n\t") + "]}"
	yamlList, _ := yaml.JSONToYAML([]byte(list))
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(all)
	for name, input := range map[string]string{
		"plain":            all,
		"CRLF":             strings.ReplaceAll(all, "\n", "\r\n"),
		"BOM":              "\ufeff---\n" + all,
		"UTF-16":           utf16,
		"no final newline": strings.TrimSpace(all),
		"helm":             "---\n# Source: a\n" + strings.ReplaceAll(all, "---\n", "\n---\n# Source: off\n\n--- # next\n{}\n---\nnull\n---\n") + "...\n",
		"JSON stream":      strings.Join(items, "\n"),
		"JSON documents":   strings.Join(items, "\n---\n"),
		"JSON list":        "\ufeff" + list,
		"YAML list":        string(yamlList),
	} {
		code, stdout, stderr := execute(t, "-o json -", input)
		var got struct {
			ObjectsRead int
			Findings    []struct {
				Severity string
				Objects  []struct{ Kind, Namespace, Name string }
			}
		}
		err := json.Unmarshal([]byte(stdout), &got)
		const want = `{"ObjectsRead":3,"Findings":[{"Severity":"error","Objects":[` +
			`{"Kind":"Service","Namespace":"default","Name":"store"},{"Kind":"Job","Namespace":"default","Name":"seed"}]}]}`
		if brief, _ := json.Marshal(got); string(brief) != want || err != nil || code != 1 || stderr != "" {
			t.Errorf("%s: exit %d, %v, %s%s", name, code, err, brief, stderr)
		}
	}
}

func TestClean(t *testing.T) {
	if code, _, stderr := execute(t, "-", "# nothing\n---\n"); code != 0 || !strings.Contains(stderr, "no objects") {
		t.Errorf("exit %d, %s", code, stderr)
	}
	if code, stdout, _ := execute(t, "-o json -", service+"---\n"+server); code != 0 || !strings.Contains(stdout, `"findings": []`) {
		t.Errorf("exit %d, %s", code, stdout)
	}
	if code, stdout, _ := execute(t, "-", service); code != 0 || stdout != "1 object: 0 errors, 0 warnings, 1 info (see --info).\n" {
		t.Errorf("exit %d, %s", code, stdout)
	}
	if code, stdout, _ := execute(t, "--info -", service); code != 0 || !strings.HasPrefix(stdout, "info [matches-nothing]") {
		t.Errorf("exit %d, %s", code, stdout)
	}
}

func TestBadInput(t *testing.T) {
	for _, c := range []struct{ args, content, want string }{
		{"f.yaml", service + "---\nkind: Job\nspec:\n\ttab: 1\n", "f.yaml:10: document 2: invalid YAML: found character that cannot start any token"},
		{"f.yaml", service + "--- text\n", "f.yaml:1: document 1: invalid Yaml document separator: text"},
		{"f.yaml", "{\n\"kind\": \"Job\",\n\"spec\": ]\n}", "f.yaml:3: document 1: invalid character ']'"},
		{"f.yaml", `{"apiVersion": "v1", "kind": "List", "items": [`, "f.yaml:1: document 1: unexpected EOF"},
		{"f.yaml", service + "---\nError: chart not found\n", "f.yaml:8: document 2: not a Kubernetes object"},
		{"f.yaml", "just text", "f.yaml:1: document 1: not a Kubernetes object"},
		{"f.yaml", "\x00\x01\xff", "f.yaml:1: document 1"},
		{"f.yaml", strings.Repeat("[", 100000), "exceeded max depth"},
		{"f.yaml", service + server, `f.yaml:1: document 1: the key "kind" appears twice`},
		{"f.yaml", strings.ReplaceAll(all, "\n", "\r"), "must end in LF or CRLF"},
		{".", "apiVersion: v1\nmetadata: {name: x}", "f.yaml:1: document 1: not a Kubernetes object"},
		{"f.yaml", job + "---\n" + strings.Replace(service, "app: store", "app: 7", 1), `f.yaml:9: document 2: Service "store": spec.selector.app: want a string`},
		{"f.yaml", strings.Replace(job, "name: seed", "name: seed, namespace: 'shop '", 1), `metadata.namespace: invalid namespace "shop "`},
		{"-n Shop f.yaml", job, `invalid namespace "Shop"`},
		{"missing.yaml", "", "missing.yaml: no such file"},
		{"empty", "", "empty: the folder has no .yaml"},
		{"-o xml f.yaml", "", `not "xml"`},
		{"--frobnicate", "", "unknown flag"},
		{"-A f.yaml", "", "cannot go with files"},
		{"--kinds f.yaml f.yaml", "- kind: Fleet\n  templat: spec", `unknown field "templat"`},
		{"--kinds f.yaml f.yaml", "# none", "describes no kind"},
		{"--kubeconfig f.yaml --context nowhere", "{apiVersion: v1, kind: Config}", "nowhere"},
		{"--kubeconfig missing", "", "no such file"},
	} {
		code, _, stderr := execute(t, c.args, "", "f.yaml", c.content, "empty/README", "")
		if code != 2 || !strings.Contains(stderr, c.want) {
			t.Errorf("%s on %.40q: exit %d, %.200s; want %q", c.args, c.content, code, stderr, c.want)
		}
	}
}

func TestABrokenDocumentLosesNoOther(t *testing.T) {
	code, stdout, _ := execute(t, "-", "a: [\n---\n"+all)
	if code != 2 || !strings.HasSuffix(stdout, "3 objects: 1 error, 0 warnings, 0 info. Incomplete: 1 input could not be read.\n") {
		t.Errorf("exit %d, %s", code, stdout)
	}
}

func TestKindsFile(t *testing.T) {
	custom := strings.NewReplacer("batch/v1", "example.test/v1", "Job", "Migration").Replace(all)
	code, stdout, _ := execute(t, "--kinds kinds.yaml -", custom,
		"kinds.yaml", "- {group: example.test, kind: Migration, template: spec.template, runsOnce: true}")
	if code != 1 || !strings.Contains(stdout, "Migration default/seed") {
		t.Errorf("exit %d, %s", code, stdout)
	}
}

func TestNamesStayText(t *testing.T) {
	_, stdout, _ := execute(t, "-", strings.Replace(all, "name: seed", `name: "\e[2J{others}%s"`, 1))
	if strings.Contains(stdout, "\x1b") || !strings.Contains(stdout, `Job \x1b[2J{others}%s, which`) {
		t.Error(stdout)
	}
}

func TestCorpusIsClean(t *testing.T) {
	for _, folder := range corpus.Folders(t) {
		var out bytes.Buffer
		if code := run(t.Context(), []string{folder}, nil, &out, &out); code != 0 || strings.HasPrefix(out.String(), "0 objects") {
			t.Errorf("%s: exit %d\n%s", folder, code, &out)
		}
	}
}
