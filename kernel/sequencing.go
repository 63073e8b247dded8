package kernel

import (
	"regexp"
	"slices"
	"strings"
)

// directive matches a preprocessor line, with the name, parameters and text of a macro.
const directive = `(?m:^[ \t]*#[ \t]*(?:define[ \t]+(\w+)(\([^)]*\))?)?((?:.*\\\r?\n)*.*))`

var (
	// definitions matches macros, and functions up to their opening brace.
	definitions = regexp.MustCompile(directive + `|\b(\w+)\s*\([^;{}()]*\)\s*\{`)
	// sequencing matches names, parentheses, and what fixes the order of evaluation.
	sequencing = regexp.MustCompile(directive + `|\w+(?:\s*\()?|&&|\|\||[(),;{}?:]`)
	word       = regexp.MustCompile(`(\w+)(\s*\()?`)
)

// drawingNames returns the functions and macros that draw random numbers, themselves or through
// others. Those that take arguments end in a parenthesis.
func drawingNames(code string) map[string]bool {
	uses := map[string][]string{}
	for _, m := range definitions.FindAllStringSubmatchIndex(code, -1) {
		name, body := "", ""
		switch {
		case m[4] >= 0:
			name, body = code[m[2]:m[3]]+"(", code[m[6]:m[7]]
		case m[2] >= 0:
			name, body = code[m[2]:m[3]], code[m[6]:m[7]]
		case m[8] >= 0 && !isStatement(code[m[8]:m[9]]):
			name, body = code[m[8]:m[9]]+"(", code[m[1]:max(m[1], statementEnd(code, m[1]-1))]
		}
		for _, used := range word.FindAllStringSubmatch(body, -1) {
			uses[used[1]] = append(uses[used[1]], name)
			if isMacro := m[2] >= 0; isMacro || used[2] != "" {
				uses[used[1]+"("] = append(uses[used[1]+"("], name)
			}
		}
	}
	names := map[string]bool{}
	for found := []string{"ff_uniform(", "ff_normal("}; len(found) > 0; found = found[1:] {
		if name := found[0]; name != "" && !names[name] {
			names[name] = true
			found = append(found, uses[name]...)
		}
	}
	return names
}

func isStatement(name string) bool {
	return name == "if" || name == "while" || name == "for" || name == "switch"
}

// A nesting is what has been drawn inside one pair of parentheses.
type nesting struct {
	statement bool // they are a statement's, or there are none
	draws     bool // they hold the arguments of a draw
	pending   bool // the operand before the cursor has drawn, with no sequence point since
	argument  bool // an earlier argument has drawn
	drawn     bool // anything before the cursor has
}

// unsequencedDraws returns the offset of each draw that C does not order against an earlier one.
func unsequencedDraws(code string, drawing map[string]bool) (offsets []int) {
	open := []nesting{{statement: true}}
	for _, m := range sequencing.FindAllStringSubmatchIndex(code, -1) {
		token, inner := code[m[0]:m[1]], &open[len(open)-1]
		stem, opens := strings.CutSuffix(token, "(")
		stem = strings.TrimSpace(stem)
		draws := drawing[stem] || opens && drawing[stem+"("]
		if draws && slices.ContainsFunc(open, func(n nesting) bool { return n.pending || n.argument }) {
			offsets = append(offsets, m[0])
		}
		switch {
		case m[6] >= 0:
			for _, offset := range unsequencedDraws(code[m[6]:m[7]], drawing) {
				offsets = append(offsets, m[6]+offset)
			}
		case opens:
			open = append(open, nesting{statement: isStatement(stem), draws: draws})
		case draws:
			inner.pending, inner.drawn = true, true
		case token == ")" && len(open) > 1:
			if open = open[:len(open)-1]; !inner.statement && (inner.draws || inner.drawn) {
				open[len(open)-1].pending, open[len(open)-1].drawn = true, true
			}
		case token == "," && !inner.statement:
			inner.argument = inner.drawn
		case !word.MatchString(token):
			inner.pending = false
		}
	}
	return offsets
}
