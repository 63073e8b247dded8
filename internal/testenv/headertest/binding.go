package headertest

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

// A Binding is the source of the package under test.
type Binding struct {
	// Constants holds every named integer, those inside functions too.
	Constants []Constant
	// Calls holds every call of a method.
	Calls []Call
}

// A Constant is a named integer. Type is empty if it has none.
type Constant struct{ Name, Type, Value string }

// A Call is the name of a method, and the source of its arguments.
type Call struct {
	Method string
	Args   []string
}

// ReadBinding reads the package in the current folder.
func ReadBinding(t testing.TB) (b Binding) {
	t.Helper()
	p, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	var files []*ast.File
	positions := token.NewFileSet()
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	// Constants are evaluated without the imports, whose absence is all that the checker complains of.
	info := &types.Info{Defs: map[*ast.Ident]types.Object{}}
	_, _ = (&types.Config{Error: func(error) {}}).Check(p.Name, positions, files, info)
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.Ident:
				if c, ok := info.Defs[node].(*types.Const); ok {
					b.addConstant(c)
				}
			case *ast.CallExpr:
				b.addCall(node)
			}
		}
	}
	return b
}

func (b *Binding) addConstant(c *types.Const) {
	if basic, ok := c.Type().Underlying().(*types.Basic); !ok || basic.Info()&types.IsInteger == 0 {
		return
	}
	constant := Constant{Name: c.Name(), Value: c.Val().ExactString()}
	if named, ok := c.Type().(*types.Named); ok {
		constant.Type = named.Obj().Name()
	}
	b.Constants = append(b.Constants, constant)
}

func (b *Binding) addCall(e *ast.CallExpr) {
	if method, ok := e.Fun.(*ast.SelectorExpr); ok && len(e.Args) > 0 {
		call := Call{Method: method.Sel.Name}
		for _, arg := range e.Args {
			call.Args = append(call.Args, types.ExprString(arg))
		}
		b.Calls = append(b.Calls, call)
	}
}

// Constants claims the value of each constant. For one of a named type, names holds the prefix that
// the header adds, under the type's name. For any other it holds the header's expression. What is
// listed as "" is the binding's own, and what is not listed fails the test.
func (h *Header) Constants(constants []Constant, names map[string]string) {
	h.t.Helper()
	spellings := map[string]string{}
	for word := range strings.FieldsFuncSeq(h.Text, func(r rune) bool { return strings.ContainsRune(" \t\n,=:;(){}", r) }) {
		spellings[letters(word)] = word
	}
	for _, c := range constants {
		theirs, listed := names[c.Name]
		if prefix, typed := names[c.Type]; typed && !listed && prefix != "" {
			theirs, listed = spellings[letters(prefix+c.Name)]
		} else if typed && !listed {
			continue
		}
		if !listed {
			h.t.Errorf("the test does not know what the header calls %s", c.Name)
		} else if theirs != "" {
			h.Claim("%s == %s", theirs, c.Value)
		}
	}
}

func letters(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "_", "")) }
