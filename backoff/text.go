package backoff

import (
	"strings"
	"time"
	"unicode"
)

// Limits in bytes on text that comes from the cluster and goes into a status.
const (
	maxReason  = 64
	maxMessage = 400
)

// oneLine makes text printable and cuts it to limit bytes. A container writes its own termination message.
func oneLine(text string, limit int) string {
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text))
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit-len("...")], "") + "..."
	}
	return text
}

// deadline prints the first whole second that is not before t.
func deadline(t time.Time) string {
	return t.Add(time.Second - 1).UTC().Format(time.RFC3339)
}
