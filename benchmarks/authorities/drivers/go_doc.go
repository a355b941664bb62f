// Go's parser: every function and method, with the text that go/doc shows for it, whatever its file's build tags.
// Warnings are syntax errors, and files that gofmt would change.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"log"
	"math"
	"os"
)

type record map[string]any

var output = json.NewEncoder(os.Stdout)

func report(path string) {
	source, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.ParseComments)
	if err != nil {
		output.Encode(record{"path": path, "warning": "syntax error"})
		output.Encode(record{"path": path, "unseen": []int{1, math.MaxInt32}})
		return
	}
	if formatted, _ := format.Source(source); !bytes.Equal(formatted, source) {
		output.Encode(record{"path": path, "warning": "gofmt would change the file"})
	}
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok {
			output.Encode(record{
				"path":    path,
				"line":    positions.PositionFor(function.Name.Pos(), false).Line,
				"name":    function.Name.Name,
				"body":    function.Body != nil,
				"comment": function.Doc.Text(),
			})
		}
	}
}

func main() {
	paths := bufio.NewScanner(os.Stdin)
	for paths.Scan() {
		report(paths.Text())
	}
}
