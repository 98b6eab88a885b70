package merge

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

func TestQuantityAgreesWithTheServersParser(t *testing.T) {
	values := []any{0.1, 0.0001, 1.001, -2.5, 1e7, 1e15, 123456.789}
	for _, number := range []string{"0.5", "1.5", "0.1", "1.25", "99999.5", "999999.5", "0.0", "1.", ".5", "-1.5", "+1.5", "1.x", "1.2.5", "1"} {
		for _, unit := range []string{"", "i", "m", "G", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "ki"} {
			values = append(values, number+unit)
		}
	}
	var arena tree.Arena
	for _, value := range values {
		want, err := resource.ParseQuantity(fmt.Sprint(value))
		if got, ok := quantity(shape.Unknown, arena.Read("", value)); ok != (err == nil) || ok && got.Cmp(want) != 0 {
			t.Errorf("%v: got %s, %v, want %s, %v", value, &got, ok, &want, err)
		}
	}
}
