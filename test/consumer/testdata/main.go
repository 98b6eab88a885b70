// Command consumer is a stranger's first program.
package main

import (
	"fmt"
	"log"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

func main() {
	observed := map[string]any{"dropped": "ours", "changed": "old", "theirs": "kept"}
	lastApplied := map[string]any{"dropped": "ours", "changed": "old"}
	merged, err := merge.Merge(observed, lastApplied, map[string]any{"changed": "new"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(merged)
}
