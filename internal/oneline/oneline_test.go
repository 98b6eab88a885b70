package oneline

import "testing"

func TestOf(t *testing.T) {
	for text, want := range map[string]string{
		"":                "",
		" no\x1b\r\nway ": "no way",
		"a\x9b\u202eb":    "a? b",
		"0123456789":      "0123456789",
		"0123456789a":     "0123456...",
		"éééééé":          "ééé...",
	} {
		if got := Of(text, 10); got != want {
			t.Errorf("Of(%q) = %q, want %q", text, got, want)
		}
	}
}
