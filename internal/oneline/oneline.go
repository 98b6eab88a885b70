// Package oneline makes text that a pod may have written fit for a status, a log, an event or a terminal.
package oneline

import (
	"strconv"
	"strings"
	"unicode"
)

// Of turns each run of spaces and unprintable characters into one space, and cuts the text to limit bytes, which must
// be at least 3.
func Of(text string, limit int) string {
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit-len("...")], "") + "..."
	}
	return text
}

// Escaped writes each character that a terminal would act on as a Go escape.
func Escaped(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
