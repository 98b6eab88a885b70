// Package corpus finds other projects' manifests for tests. They are not part of this repository.
package corpus

import (
	"os"
	"path/filepath"
	"testing"
)

// Folders returns the folders in $EVENKEEL_CORPUS, each of which holds one project's manifests.
// It skips the test when there are none.
func Folders(tb testing.TB) []string {
	tb.Helper()
	root := os.Getenv("EVENKEEL_CORPUS")
	entries, err := os.ReadDir(root)
	if err != nil {
		tb.Skipf("EVENKEEL_CORPUS names no folder of manifests: %v", err)
	}
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(root, entry.Name()))
		}
	}
	return folders
}
