package nccl

import (
	"debug/elf"
	"regexp"
	"strconv"
	"strings"
)

// banner is the text that NCCL keeps in one piece for strings(1) to find. No function returns its CUDA release.
var banner = regexp.MustCompile(`NCCL version [0-9][\w.-]*\+cuda([0-9]+\.[0-9]+)`)

// builtFor returns the CUDA release, such as "13.1", that a library's file was built with, or "" if it does not say.
func builtFor(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	if section := file.Section(".rodata"); section != nil { // the GPUs' code, which is huge, is elsewhere
		constants, _ := section.Data()
		if m := banner.FindSubmatch(constants); m != nil {
			return string(m[1])
		}
	}
	return ""
}

// major returns 0 for "". CUDA's runtime works under every driver of its major release, and later ones.
func major(release string) int {
	text, _, _ := strings.Cut(release, ".")
	n, _ := strconv.Atoi(text)
	return n
}
