package yamltree

import (
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/token"
)

// Limits that keep the cost of any document small.
const (
	// MaxValues bounds the keys and values of a document once its aliases are expanded.
	MaxValues = 200_000
	// MaxKeys bounds the keys written in a document, with its tags, anchors and empty list items.
	MaxKeys = 4096
	// MaxDepth bounds nesting.
	MaxDepth = 32

	// A long value counts once more for each valueBytes, since it is read again at each alias.
	valueBytes = 64
	// maxPathBytes bounds the paths, such as $.sweep.rate[12], that the parser keeps for all tokens together.
	maxPathBytes = 16 << 20
	// maxRereadBytes bounds what the lexer reads again.
	maxRereadBytes = 32 << 20
	maxBlankLines  = 128
)

var blockHeader = regexp.MustCompile(`[|>][-+\d]*[ \t]*(#.*)?\n`)

// checkRepeats runs before the lexer, which reads the rest of a line again for each quoted tab and each <, and
// copies a block of text for each blank line at its end.
func checkRepeats(text string) error {
	var number, blanks int
	var reread int64
	var afterBlock bool
	for line := range strings.Lines(text) {
		if number, blanks = number+1, blanks+1; strings.TrimSpace(line) != "" {
			blanks = 0
		}
		reread += int64(strings.Count(line, "\t")+strings.Count(line, "<")) * int64(len(line))
		switch afterBlock = afterBlock || blockHeader.MatchString(line); {
		case reread > maxRereadBytes:
			return errorAt(number, "there are too many tabs or < on long lines; use spaces, or shorter lines")
		case afterBlock && blanks > maxBlankLines:
			return errorAt(number, "there are more than %d blank lines in a row", maxBlankLines)
		}
	}
	return nil
}

// A level is a bracket, a key or a list's dash that the present token lies within.
type level struct {
	opener    token.Type
	column    int
	pathBytes int // of all levels down to this one
}

func (l level) isBracket() bool {
	return l.opener == token.SequenceStartType || l.opener == token.MappingStartType
}

// A nesting follows the structure of a document from its tokens alone.
type nesting []level

func (n nesting) top() level {
	if len(n) == 0 {
		return level{}
	}
	return n[len(n)-1]
}

func (n *nesting) enter(opener token.Type, column int, name string) {
	const indexBytes = 4
	*n = append(*n, level{opener, column, n.top().pathBytes + max(len(name), indexBytes)})
}

// leave ends the keys and dashes at or right of a column, inside the innermost bracket.
func (n *nesting) leave(column int) {
	for len(*n) > 0 && !n.top().isBracket() && n.top().column >= column {
		*n = (*n)[:len(*n)-1]
	}
}

// checkLimits runs before the parser, whose cost grows with the square of depth, of keys and of empty
// values, and with the length of a key times the values under it.
func checkLimits(all token.Tokens) error {
	var tokens token.Tokens
	for _, t := range all {
		if t.Type != token.CommentType {
			tokens = append(tokens, t)
		}
	}
	var open nesting
	var keys, pathBytes int
	for i, t := range tokens {
		line, column := t.Position.Line, t.Position.Column
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open.enter(t.Type, column, "")
		case token.SequenceEndType, token.MappingEndType, token.CollectEntryType:
			if open.top().opener == token.MappingStartType {
				keys++ // one without a colon, as in {a, b}
			}
			open.leave(0)
			if t.Type != token.CollectEntryType && len(open) > 0 {
				open = open[:len(open)-1]
			}
		case token.SequenceEntryType:
			if open.leave(column + 1); open.top().opener != t.Type || open.top().column != column {
				open.enter(t.Type, column, "")
			}
			if i+1 == len(tokens) || tokens[i+1].Position.Line != line {
				keys++
			}
		case token.MappingKeyType:
			keys++
			open.leave(column)
			open.enter(t.Type, column, textOf(tokens[i+1:min(i+6, len(tokens))]))
		case token.MappingValueType:
			keys++
			if key := keyBefore(tokens[:i], line); len(key) > 0 {
				open.leave(key[0].Position.Column)
				open.enter(t.Type, key[0].Position.Column, textOf(key))
			}
		case token.TagType, token.AnchorType, token.DocumentHeaderType, token.DocumentEndType, token.DirectiveType:
			keys++
		}
		switch pathBytes += open.top().pathBytes; {
		case len(open) > MaxDepth:
			return errorAt(line, "values are nested more than %d deep", MaxDepth)
		case keys > MaxKeys:
			return errorAt(line, "there are more than %d keys", MaxKeys)
		case pathBytes > maxPathBytes:
			return errorAt(line, "there are too many values under keys as long as these; put large data in a table")
		}
	}
	return nil
}

// keyBefore returns the key that a colon on a line follows, with its tag and anchor.
func keyBefore(tokens token.Tokens, line int) token.Tokens {
	start := len(tokens) - 1
	if start < 0 {
		return nil
	}
	for ; start > 0 && len(tokens)-start < 4 && tokens[start-1].Position.Line == line; start-- {
		before := tokens[start-1]
		if before.Indicator != token.NodePropertyIndicator && (start < 2 || tokens[start-2].Type != token.AnchorType) {
			break
		}
	}
	return tokens[start:]
}

func textOf(tokens token.Tokens) (longest string) {
	for _, t := range tokens {
		if len(t.Value) > len(longest) {
			longest = t.Value
		}
	}
	return longest
}
