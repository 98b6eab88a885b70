package merge_test

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// TestCases runs model-written cases, most of them after a public bug report. Each observed came from a real server.
func TestCases(t *testing.T) {
	var cases []struct {
		ID          string `json:"id"`
		Why         string `json:"why"`
		Observed    object `json:"observed"`
		LastApplied object `json:"lastApplied"`
		Desired     object `json:"desired"`
		Want        object `json:"want"`
		WantChanged bool   `json:"wantChanged"`
	}
	if err := utiljson.Unmarshal(must(os.ReadFile("testdata/cases.json")), &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases, error %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.ID, func(t *testing.T) {
			t.Log(c.Why)
			if cmp.Equal(c.Observed, c.Want) == c.WantChanged {
				t.Fatal("the case contradicts itself")
			}
			checkMerge(t, nil, c.Observed, c.LastApplied, c.Desired, c.Want)
		})
	}
}
