//go:build !cuda

package graph

import (
	"cmp"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

var updateAPI = flag.Bool("update-api", false, "write the exported API to api.txt")

var hiddenFields = regexp.MustCompile(`([^{]) // contains filtered or unexported fields }`)

// exported lists a folder's exported declarations, whatever their build tags. Those whose parameters or results are
// of the module's internal types are left out, since no user can call them.
func exported(dir string) (lines []string) {
	for _, path := range get(filepath.Glob("../" + dir + "/*.go")) {
		file := get(parser.ParseFile(token.NewFileSet(), path, nil, 0))
		if strings.HasSuffix(path, "_test.go") || !ast.FileExports(file) {
			continue
		}
		add := func(prefix string, n ast.Node) {
			var text strings.Builder
			if err := printer.Fprint(&text, token.NewFileSet(), n); err != nil {
				panic(err)
			}
			// Unexported fields beside exported ones are no part of the promise.
			line := hiddenFields.ReplaceAllString(strings.Join(strings.Fields(text.String()), " "), "$1 }")
			lines = append(lines, dir+": "+prefix+line)
		}
		for _, decl := range file.Decls {
			switch d := decl.(type) {
			case *ast.FuncDecl:
				if d.Body = nil; dir != "kernels" || d.Name.Name == "InstructionSet" {
					add("", d)
				}
			case *ast.GenDecl:
				for _, spec := range d.Specs {
					if value, isValue := spec.(*ast.ValueSpec); isValue {
						value.Values = nil
					}
					if dir != "kernels" {
						add(fmt.Sprint(d.Tok, " "), spec)
					}
				}
			}
		}
	}
	unexportedReceiver := regexp.MustCompile(`: func \((\w+ )?\*?[a-z]\w*\)`)
	return slices.DeleteFunc(lines, unexportedReceiver.MatchString)
}

// borrowed lists the methods that public types have from internal ones, by an alias or by embedding.
func borrowed() (lines []string) {
	for name, t := range map[string]reflect.Type{
		"ops: method BF16": reflect.TypeFor[*ops.BF16](), "ops: method Rounding": reflect.TypeFor[*ops.Rounding](),
		"ops: method MathMode": reflect.TypeFor[*ops.MathMode](), "cudaops: method Tensor": reflect.TypeFor[*cudaops.Tensor](),
	} {
		for m := range t.Methods() {
			lines = append(lines, fmt.Sprintf("%s.%s %v", name, m.Name, reflect.Zero(t).Method(m.Index).Type()))
		}
	}
	return lines
}

func TestExportedAPIIsTheCommittedOne(t *testing.T) {
	got := slices.Concat(exported("ops"), exported("ops/eager"), exported("ops/opstest"), exported("ops/checkpoint"),
		exported("cudaops"), exported("kernels"), borrowed())
	for _, name := range ops.Names() {
		got = append(got, "ops: op "+name)
	}
	slices.Sort(got)
	if *updateAPI {
		ok(t, os.WriteFile("../api.txt", []byte(strings.Join(got, "\n")+"\n"), 0o644))
	}
	want := strings.FieldsFunc(string(get(os.ReadFile("../api.txt"))), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("this is promised, but is gone or changed: %s", line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("this is new; to promise it, run go test ./graph_test -run API -update-api: %s", line)
		}
	}
}

func TestGoCodeInTheDocsIsFromTheSource(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var source string
	for _, pattern := range []string{"../*/example*_test.go", "../*/*/example_test.go", "../examples/*/main.go", "../internal/expr/table.go"} {
		for _, path := range get(filepath.Glob(pattern)) {
			source += squeeze(string(get(os.ReadFile(path))))
		}
	}
	for _, path := range append(get(filepath.Glob("../docs/*.md")), "../README.md") {
		for _, block := range regexp.MustCompile("(?s)```go(.*?)```").FindAllStringSubmatch(string(get(os.ReadFile(path))), -1) {
			if !strings.Contains(source, squeeze(block[1])) {
				t.Errorf("%s has code that is in no example:%s", path, block[1])
			}
		}
	}
}

func TestTheTableOfPyTorchsNamesHasEveryConstructorAndNoOther(t *testing.T) {
	table, _, _ := strings.Cut(string(get(os.ReadFile("../docs/pytorch.md"))), "\n## ")
	api := strings.Join(exported("ops"), "\n")
	for _, constructor := range regexp.MustCompile(`(?m)^ops: func (\w+).*\) [^)]*G\.Node[^)]*\)?$`).FindAllStringSubmatch(api, -1) {
		if !strings.Contains(table, "`"+constructor[1]+"`") {
			t.Errorf("docs/pytorch.md lacks %s", constructor[1])
		}
	}
	for _, name := range regexp.MustCompile("`([A-Z]\\w+)`").FindAllStringSubmatch(table, -1) {
		if !regexp.MustCompile(`ops: func ` + name[1] + `\b`).MatchString(api) {
			t.Errorf("docs/pytorch.md has %s, which package ops lacks", name[1])
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	links, headings, dropped := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	for _, page := range slices.Concat(get(filepath.Glob("../docs/*.md")), get(filepath.Glob("../*.md"))) {
		for _, link := range links.FindAllStringSubmatch(string(get(os.ReadFile(page))), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			isAnchor := func(heading []string) bool {
				return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == link[2]
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.ContainsFunc(headings.FindAllStringSubmatch(string(get(os.ReadFile(target))), -1), isAnchor) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}
