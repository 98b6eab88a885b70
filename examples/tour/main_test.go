package main

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestMissingKubeconfigIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing")
	if err := tour(t.Context(), io.Discard, path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}
