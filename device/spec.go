package device

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxLogical is the most logical devices on one piece of hardware.
const maxLogical = 256

// allGPUs is the ordinal of a term that names no one GPU.
const allGPUs = -1

// A term is one item of a spec.
type term struct {
	kind    Kind
	ordinal int
	count   int
}

var termSyntax = regexp.MustCompile(`^(?:cpu|(cuda)(?::(\d+))?)(?:@(\d+))?$`)

// parseSpec reads a spec other than "auto", without looking at the hardware.
func parseSpec(spec string) ([]term, error) {
	var terms []term
	for text := range strings.SplitSeq(spec, ",") {
		text = strings.TrimSpace(text)
		t, err := parseTerm(text)
		if err != nil {
			return nil, err
		}
		for _, old := range terms {
			if old.kind == t.kind && (old.ordinal == t.ordinal || old.ordinal == allGPUs || t.ordinal == allGPUs) {
				return nil, fmt.Errorf("%q names hardware a second time; @N makes several logical devices, as in cpu@2", text)
			}
		}
		terms = append(terms, t)
	}
	return terms, nil
}

func parseTerm(text string) (t term, err error) {
	match := termSyntax.FindStringSubmatch(text)
	switch {
	case text == "auto":
		return t, errors.New("auto must stand alone")
	case match == nil:
		return t, fmt.Errorf("%q is not a device; write auto, or a list of cpu, cuda and cuda:N, each with an optional @COUNT", text)
	}
	t.count = 1
	if match[1] != "" {
		t.kind, t.ordinal = CUDA, allGPUs
	}
	if match[2] != "" {
		if t.ordinal, err = strconv.Atoi(match[2]); err != nil {
			return t, fmt.Errorf("the GPU number in %q is too large", text)
		}
	}
	if match[3] != "" {
		if t.count, err = strconv.Atoi(match[3]); err != nil || t.count < 1 || t.count > maxLogical {
			return t, fmt.Errorf("the count in %q must be from 1 to %d", text, maxLogical)
		}
	}
	return t, nil
}
