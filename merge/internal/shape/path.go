package shape

import (
	"fmt"
	"strconv"
	"strings"
)

// Step is one step of a path: a field, or what stands between brackets.
type Step struct {
	Field string
	Every bool    // [*]
	Match []Match // [name=app]
	Index bool    // [3]
}

// Match is a field of a list item and its value, as text.
type Match struct{ Field, Value string }

// IsField reports whether the step leads to one entry of a map.
func (s Step) IsField() bool { return !s.Every && !s.Index && s.Match == nil }

// Quote returns a value as it stands between a path's brackets.
func Quote(value string) string {
	if isWord(value, "_-./:") {
		return value
	}
	return strconv.Quote(value)
}

// AppendField adds a map key to a path.
func AppendField(path []byte, name string) []byte {
	if !isWord(name, "_-") {
		return append(strconv.AppendQuote(append(path, '['), name), ']')
	}
	if len(path) > 0 {
		path = append(path, '.')
	}
	return append(path, name...)
}

func isWord(s, punctuation string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(punctuation, r)
	})
}

// Parse splits a path such as spec.containers[name=app].ports[*].name or metadata.labels["a.b/c"].
// The empty path is the object itself.
func Parse(path string) ([]Step, error) {
	var steps []Step
	for rest := path; rest != ""; {
		var step Step
		after, ok := "", false
		if inner, bracket := strings.CutPrefix(rest, "["); bracket {
			step, after, ok = parseBracket(inner)
		} else if name, dot := strings.CutPrefix(rest, "."); dot == (steps != nil) {
			step.Field, after = cutAt(name, ".[")
			ok = isWord(step.Field, "_-")
		}
		if !ok {
			return nil, fmt.Errorf(`path %q: want .field, ["key"], [*] or [field=value] at %q`, path, rest)
		}
		steps, rest = append(steps, step), after
	}
	return steps, nil
}

// parseBracket reads what follows an opening bracket, through the closing one.
func parseBracket(s string) (step Step, rest string, ok bool) {
	word, rest := cutAt(s, "=]")
	_, notNumber := strconv.ParseUint(word, 10, 32)
	switch {
	case strings.HasPrefix(s, `"`):
		step.Field, rest = cutValue(s)
	case word == "*":
		step.Every = true
	case notNumber == nil:
		step.Index = true
	default:
		for more := true; more; {
			var match Match
			if match.Field, rest, ok = strings.Cut(s, "="); !ok || !isWord(match.Field, "_-.") {
				return step, "", false
			}
			match.Value, rest = cutValue(rest)
			step.Match = append(step.Match, match)
			s, more = strings.CutPrefix(rest, ",")
		}
	}
	rest, ok = strings.CutPrefix(rest, "]")
	return step, rest, ok
}

func cutValue(s string) (value, rest string) {
	quoted, err := strconv.QuotedPrefix(s)
	if err != nil {
		return cutAt(s, `,]"`)
	}
	value, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
	return value, s[len(quoted):]
}

func cutAt(s, chars string) (before, rest string) {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}
