// Package checkout is for tests that run programs on the project's own files.
package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Path returns the absolute form of a path that is given from the top of the checkout.
func Path(tb testing.TB, path string) string {
	tb.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	tb.Fatal("the test is not running inside the checkout:", err)
	return ""
}

// Run returns all that a command prints, and ends the test if it fails.
func Run(tb testing.TB, cmd *exec.Cmd) string {
	tb.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		tb.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}
