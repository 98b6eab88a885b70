package metapatch

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBytes(t *testing.T) {
	for want, patch := range map[string]Patch{
		`{"metadata":{"uid":"u","labels":{"a":"\"","b":null}}}`:     {UID: "u", Labels: map[string]*string{"a": new(`"`), "b": nil}},
		`{"metadata":{"resourceVersion":"7","ownerReferences":[]}}`: {ResourceVersion: "7", OwnerReferences: []metav1.OwnerReference{}},
	} {
		if got := string(patch.Bytes()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
