package tree

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Parse returns the tree of a JSON text, whose strings share the text's memory. Errors call it by this name.
// A merge that changes anything reads a record, and a decoder that makes maps would double its cost.
func (a *Arena) Parse(name, text string) *Node {
	p := parser{a, text}
	n := a.New(name, Null)
	if !p.value(n) || p.peek() != 0 || p.rest != "" {
		a.Fail(n, "not JSON")
	}
	return n
}

// parser's methods report whether what they read was valid.
type parser struct {
	*Arena
	rest string
}

// peek skips white space and returns the next byte, or 0.
func (p *parser) peek() byte {
	for ; p.rest != ""; p.rest = p.rest[1:] {
		if c := p.rest[0]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (p *parser) skip(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *parser) value(n *Node) bool {
	switch {
	case p.skip('{'):
		n.Kind = Map
		return p.container(n, '}')
	case p.skip('['):
		n.Kind = List
		return p.container(n, ']')
	case p.peek() == '"':
		n.Kind = String
		return p.text(&n.Str)
	default:
		return p.literal(n)
	}
}

func (p *parser) container(n *Node, end byte) bool {
	for p.admit(n, 0) {
		if len(n.kids) == 0 && p.skip(end) {
			return true
		}
		if p.count++; len(n.kids) == cap(n.kids) {
			n.kids = append(p.NewList(max(4, 2*len(n.kids))), n.kids...)
		}
		kid := p.add(n, "")
		if n.Kind == Map && (!p.text(&kid.Key) || !p.skip(':')) || !p.value(kid) {
			return false
		}
		if !p.skip(',') {
			return p.skip(end) && (n.Kind == List || sortDistinct(n.kids))
		}
	}
	return false
}

// sortDistinct sorts a map's children, and reports whether no key occurs twice.
func sortDistinct(kids []*Node) bool {
	Sort(kids)
	for i := 1; i < len(kids); i++ {
		if kids[i-1].Key == kids[i].Key {
			return false
		}
	}
	return true
}

func (p *parser) text(into *string) bool {
	if p.peek() != '"' {
		return false
	}
	s, plain := p.rest, true
	for i := 1; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			*into, p.rest = s[1:i], s[i+1:]
			return plain || json.Unmarshal([]byte(s[:i+1]), into) == nil
		case c == '\\':
			plain = false
			i++
		case c < ' ' || c >= utf8.RuneSelf:
			plain = false
		}
	}
	return false
}

func (p *parser) literal(n *Node) bool {
	end := strings.IndexAny(p.rest, ",}] \n\t\r")
	if end < 0 {
		end = len(p.rest)
	}
	word := p.rest[:end]
	switch p.rest = p.rest[end:]; word {
	case "null":
		return true
	case "true", "false":
		n.setBool(word == "true")
		return true
	}
	i, err := strconv.ParseInt(word, 10, 64)
	if plain := err == nil && word[0] > '0'; !plain && !json.Valid([]byte(word)) { // strconv accepts more than JSON does
		return false
	}
	if err == nil {
		n.Kind, n.Num = Int, i
		return true
	}
	f, err := strconv.ParseFloat(word, 64)
	p.setFloat(n, f)
	return err == nil
}
