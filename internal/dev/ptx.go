package dev

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	ptxComment = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/`)
	ptxEntry   = regexp.MustCompile(`\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?`)
	ptxParam   = regexp.MustCompile(`\.[busf](8|16|32|64|128)\b[^\[]*(?:\[([1-9]\d*)\])?\s*$`)
)

// parseEntries returns the parameter sizes of each kernel in PTX, nil for one whose declaration it
// does not understand. The driver reads arguments blindly, so a launch is checked against these.
func parseEntries(ptx []byte) map[string][]int {
	entries := map[string][]int{}
	for _, entry := range ptxEntry.FindAllSubmatch(ptxComment.ReplaceAll(ptx, nil), -1) {
		entries[string(entry[1])] = parseParams(string(entry[2]))
	}
	return entries
}

func parseParams(list string) []int {
	sizes := []int{}
	if strings.TrimSpace(list) == "" {
		return sizes
	}
	for declaration := range strings.SplitSeq(list, ",") {
		match := ptxParam.FindStringSubmatch(declaration)
		if match == nil {
			return nil
		}
		bits, _ := strconv.Atoi(match[1])
		count, _ := strconv.Atoi(match[2]) // 0 unless it is an array
		sizes = append(sizes, bits/8*max(count, 1))
	}
	return sizes
}

func entryNames(entries map[string][]int) []string { return slices.Sorted(maps.Keys(entries)) }
