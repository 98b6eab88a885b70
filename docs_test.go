package evenkeel_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fence   = regexp.MustCompile("(?ms)^[ \t]*```(\\w*)\n(.*?)^[ \t]*```$")
	code    = regexp.MustCompile("`[^`\n]*`")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	// unanchored is what GitHub leaves out of a heading's anchor.
	unanchored = regexp.MustCompile(`[^\pL\pN _-]`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// files returns the files with this extension, but for those that the go command ignores.
func files(t *testing.T, extension string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		ignored := strings.ContainsAny(entry.Name()[:1], "._") || entry.Name() == "testdata"
		if ignored && entry.IsDir() {
			return filepath.SkipDir
		}
		if !ignored && filepath.Ext(path) == extension {
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("looking for %s files: found %d, %v", extension, len(paths), err)
	}
	return paths
}

// unindented returns the lines of text that are not blank, each between newlines and with no indentation.
func unindented(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			b.WriteString("\n" + line)
		}
	}
	return b.String() + "\n"
}

// make lint compiles every module's files, so a block that is in one is right.
func TestDocsCodeIsCompiled(t *testing.T) {
	var sources []string
	for _, path := range files(t, ".go") {
		if source := read(t, path); !strings.Contains(source, "//go:build ignore\n") {
			sources = append(sources, unindented(source))
		}
	}
	blocks := 0
	for _, page := range files(t, ".md") {
		for _, match := range fence.FindAllStringSubmatch(read(t, page), -1) {
			if match[1] != "go" {
				continue
			}
			blocks++
			block := unindented(match[2])
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, block) }) {
				t.Errorf("%s: no Go file has these lines:\n%s", page, match[2])
			}
		}
	}
	if blocks == 0 {
		t.Error("found no Go block")
	}
}

func TestDocsLinksResolve(t *testing.T) {
	prose := func(page string) string { return fence.ReplaceAllString(read(t, page), "") }
	for _, page := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(prose(page), ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target, anchor, _ := strings.Cut(match[1], "#")
			path := page
			if target != "" {
				path = filepath.Join(filepath.Dir(page), target)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s: the link to %s: %v", page, match[1], err)
				continue
			}
			named := func(heading []string) bool {
				return strings.ReplaceAll(unanchored.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor
			}
			if anchor != "" && filepath.Ext(path) == ".md" && !slices.ContainsFunc(heading.FindAllStringSubmatch(prose(path), -1), named) {
				t.Errorf("%s: the link to %s: there is no such heading", page, match[1])
			}
		}
	}
}
