package merge

import (
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// quantity parses n as the server would store it.
func quantity(t *shape.Type, n *tree.Node) (resource.Quantity, bool) {
	if n.Kind == tree.Int {
		return *resource.NewQuantity(n.Num, resource.DecimalSI), true
	}
	// Two common spellings, 0.1 and 1.5Gi, would otherwise allocate.
	if n.Kind == tree.Float {
		if millis := math.Round(n.Float() * 1000); math.Abs(millis) < 1e12 && millis/1000 == n.Float() {
			return *resource.NewMilliQuantity(int64(millis), resource.DecimalSI), true
		}
	}
	text := strings.TrimSpace(n.Text())
	if bytes, ok := binaryFraction(text); ok {
		return *resource.NewQuantity(bytes, resource.BinarySI), true
	}
	// Arithmetic on 1e999999999 would not end.
	if e := strings.IndexAny(text, "eE"); len(text) > 64 || e >= 0 && len(text)-e > 5 {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	if t.Has(shape.Rounded) {
		q.RoundUp(resource.Milli)
	}
	return q, err == nil
}

// binaryFraction returns the value of a short text such as 1.5Gi, if that is a whole number.
func binaryFraction(text string) (int64, bool) {
	if len(text) > 9 || !strings.HasSuffix(text, "i") {
		return 0, false
	}
	whole, rest, _ := strings.Cut(text, ".")
	if whole == "" || len(rest) < 3 {
		return 0, false
	}
	fraction, unit := rest[:len(rest)-2], strings.IndexByte("KMGT", rest[len(rest)-2])
	digits, err := strconv.ParseUint(whole+fraction, 10, 64)
	value, scale := int64(digits)<<(10*(unit+1)), int64(math.Pow10(len(fraction)))
	return value / scale, err == nil && unit >= 0 && value%scale == 0
}
