package apply

import (
	"fmt"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

func TestNotesAreForgottenUnlessUsed(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	m := &memory{clock: clock}
	hide := func(name string) { m.edit(key{name: name}, func(n *note) { n.hidden = true }) }
	hide("used")
	for i := range 600 {
		clock.Step(time.Minute)
		hide(fmt.Sprint(i))
		if !m.recall(key{name: "used"}).hidden || len(m.notes) > 50 {
			t.Fatalf("after %d minutes there are %d notes, and the used one is %v", i, len(m.notes), m.recall(key{name: "used"}))
		}
	}
}
