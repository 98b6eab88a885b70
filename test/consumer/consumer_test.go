// Package consumer tests that a module outside the checkout can get the library and use it.
package consumer

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/evenkeel-k8s/evenkeel/test/internal/checkout"
)

const library = "github.com/evenkeel-k8s/evenkeel"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isolated returns an environment with a module cache of its own, so that the versions made up here stay out of the
// user's. Dependencies come from the user's cache or else the configured proxies, and git reaches only local files.
func isolated(t *testing.T, firstProxy string) []string {
	settings := strings.Split(checkout.Run(t, exec.Command("go", "env", "GOMODCACHE", "GOPROXY")), "\n")
	proxies := slices.DeleteFunc(strings.FieldsFunc(settings[1], func(r rune) bool { return r == ',' || r == '|' }),
		func(proxy string) bool { return proxy == "direct" })
	proxies = append([]string{"file://" + firstProxy, "file://" + settings[0] + "/cache/download"}, proxies...)
	// A git hook that runs the tests sets variables, such as GIT_INDEX_FILE, that lead to the checkout's own repository.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT_") })
	return append(env,
		"GOMODCACHE="+t.TempDir(), "GOPROXY="+strings.Join(proxies, ","), "GONOPROXY=none", "GOSUMDB=off", "GOWORK=off",
		"GOTOOLCHAIN=local", "GOFLAGS=-modcacherw -trimpath", // With -trimpath, the build cache serves the next run too.
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
	)
}

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, env
	return checkout.Run(t, cmd)
}

// consume makes a module that requires this version of the library, and runs a merge in it.
func consume(t *testing.T, env []string, version string) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	run(t, dir, env, "go", "mod", "init", "stranger.example/consumer")
	run(t, dir, env, "go", "mod", "edit", "-require", library+"@"+version)
	run(t, dir, env, "go", "mod", "tidy")
	if got, want := run(t, dir, env, "go", "run", "."), "map[changed:new theirs:kept]"; got != want {
		t.Errorf("the merge gave %s, want %s", got, want)
	}
	goMod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	must(t, err)
	graph := run(t, dir, env, "go", "mod", "graph")
	if all := string(goMod) + graph; !strings.Contains(graph, library+"@"+version) || strings.Contains(all, "controller-runtime") {
		t.Errorf("want the library and no controller-runtime in:\n%s", all)
	}
}

func TestOutsideModule(t *testing.T) {
	proxy := t.TempDir()
	env := isolated(t, proxy)

	t.Run("from a module zip", func(t *testing.T) {
		const version = "v0.0.1"
		var archive bytes.Buffer
		must(t, zip.CreateFromDir(&archive, module.Version{Path: library, Version: version}, checkout.Path(t, ".")))
		goMod, err := os.ReadFile(checkout.Path(t, "go.mod"))
		must(t, err)
		dir := filepath.Join(proxy, library, "@v")
		must(t, os.MkdirAll(dir, 0o755))
		for extension, data := range map[string][]byte{".zip": archive.Bytes(), ".mod": goMod, ".info": []byte(`{"Version":"` + version + `"}`)} {
			must(t, os.WriteFile(filepath.Join(dir, version+extension), data, 0o644))
		}
		consume(t, env, version)
	})

	t.Run("from a git URL", func(t *testing.T) {
		if _, err := exec.LookPath("git"); err != nil {
			t.Skip(err)
		}
		// A repository of its own holds the files as they are now, committed or not.
		const version = "v0.0.2"
		repository := t.TempDir()
		git := []string{"git", "--git-dir", repository, "--work-tree", ".", "-c", "user.name=Test", "-c", "user.email=test@stranger.example"}
		run(t, repository, env, "git", "init", "--bare")
		for _, args := range [][]string{{"add", "."}, {"commit", "-m", "Release"}, {"tag", version}} {
			run(t, checkout.Path(t, "."), env, slices.Concat(git, args)...)
		}
		consume(t, slices.Concat(env, []string{
			"GONOPROXY=" + library, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + library,
		}), version)
	})
}
