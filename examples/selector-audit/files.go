package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

// A document is one part of a YAML stream, or a whole JSON one.
type document struct {
	file string
	// number counts the documents in the file from 1, and line is where this one starts or is broken.
	number, line int
	// optional says that it was found in a folder, which may also hold a Chart.yaml or a package.json.
	optional bool

	values []any
	err    error
}

// readPaths adds the manifests at paths to the auditor. Decoding takes most of the time, so it runs on every core.
// Documents are added in order all the same, since a later object replaces an earlier one.
func readPaths(paths []string, stdin io.Reader, auditor *audit.Auditor, r *report) {
	queue := make(documents, 4*runtime.GOMAXPROCS(0))
	go func() {
		defer close(queue)
		for _, path := range paths {
			if path == "-" {
				queue.split(document{file: "<stdin>"}, stdin)
			} else if info, err := os.Stat(path); err == nil && info.IsDir() {
				queue.folder(path)
			} else {
				queue.file(document{file: path})
			}
		}
	}()
	for next := range queue {
		d := <-next
		source, where := d.file, d.file
		if d.line > 0 {
			source = fmt.Sprintf("%s:%d", d.file, d.line)
			where = fmt.Sprintf("%s: document %d", source, d.number)
		}
		r.fail(where, d.err)
		for _, value := range d.values {
			switch content, ok := value.(map[string]any); {
			case value == nil || ok && len(content) == 0:
			case d.optional && content["kind"] == nil && content["metadata"] == nil:
				r.Skipped = append(r.Skipped, source)
			case !ok:
				r.fail(where, errors.New("not a Kubernetes object: want a map with a kind and an apiVersion"))
			default:
				if items, ok := content["items"].([]any); ok {
					r.Read += len(items)
				} else {
					r.Read++
				}
				r.fail(where, auditor.AddFrom(source, &unstructured.Unstructured{Object: content}))
			}
		}
	}
}

// documents is a queue of those being decoded. Its capacity bounds how many are.
type documents chan chan document

func (q documents) fail(d document, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // The report names the file.
	}
	d.err = err
	next := make(chan document, 1)
	next <- d
	q <- next
}

func (q documents) folder(root string) {
	files := 0
	_ = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		d := document{file: filepath.Join(root, path), optional: true}
		switch {
		case err != nil:
			q.fail(d, err)
		case path != "." && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			files++
			q.file(d)
		}
		return nil // Errors are queued, and the walk goes on.
	})
	if files == 0 {
		q.fail(document{file: root}, errors.New("the folder has no .yaml, .yml or .json file"))
	}
}

func (q documents) file(d document) {
	file, err := os.Open(d.file)
	if err != nil {
		q.fail(d, err)
		return
	}
	defer file.Close()
	q.split(d, file)
}

func (q documents) split(d document, r io.Reader) {
	text := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	reader := yaml.NewYAMLReader(bufio.NewReader(text))
	for d.number, d.line = 1, 1; ; d.number++ {
		data, err := reader.Read()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				q.fail(d, err)
			}
			return
		}
		next := make(chan document, 1)
		q <- next
		go func(d document) { next <- d.decode(data) }(d)
		d.line += lines(data) + 1 // The reader drops the separator that ends a document.
	}
}

func lines(data []byte) int { return bytes.Count(data, []byte("\n")) }

func (d document) decode(data []byte) document {
	// In either case the decoder would keep one of the objects and drop the others without a word.
	switch {
	case bytes.Contains(data, []byte("\r---")):
		d.err = errors.New("lines must end in LF or CRLF, not in CR alone")
		return d
	case bytes.Count(append([]byte("\n"), data...), []byte("\nkind:")) > 1:
		d.err = errors.New(`the key "kind" appears twice; objects need a line "---" between them`)
		return d
	}
	if d.values, d.err = decodeAll(data); d.err == nil {
		return d
	}
	if syntax, ok := errors.AsType[yaml.JSONSyntaxError](d.err); ok {
		d.line += lines(data[:min(int(syntax.Offset), len(data))])
		d.err = syntax.Err
	} else if _, rest, ok := strings.Cut(d.err.Error(), "yaml: line "); ok {
		// The parser counts from the start of the document, and says so only in its message.
		number, problem, _ := strings.Cut(rest, ":")
		if line, err := strconv.Atoi(number); err == nil {
			d.line, d.err = d.line+line-1, errors.New("invalid YAML:"+problem)
		}
	}
	return d
}

func decodeAll(data []byte) (values []any, err error) {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 1024)
	for {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
}
