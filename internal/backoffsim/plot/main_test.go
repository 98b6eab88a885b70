package main

import (
	"os"
	"testing"
)

func TestThePlotInTheDocsIsCurrent(t *testing.T) {
	want, err := plot()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile("../../../docs/backoff.svg"); err != nil || string(got) != want {
		t.Errorf("run: go run ./internal/backoffsim/plot >docs/backoff.svg (read error: %v)", err)
	}
}
