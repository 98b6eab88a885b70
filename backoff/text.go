package backoff

import "time"

// Limits in bytes on text that comes from the cluster and goes into a status.
const (
	maxReason  = 64
	maxMessage = 400
)

// deadline prints the first whole second that is not before t.
func deadline(t time.Time) string {
	return t.Add(time.Second - 1).UTC().Format(time.RFC3339)
}
