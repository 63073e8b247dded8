package cc

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fanfold/fanfold/internal/testenv/need"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o777); err != nil {
		t.Fatal(err)
	}
}

func inputsUnder(t *testing.T, command, source string) Inputs {
	t.Helper()
	t.Setenv("CC", command)
	c, err := Find(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	inputs, err := c.Inputs(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	return inputs
}

func withEachCompiler(t *testing.T, test func(t *testing.T, cc string)) {
	for _, name := range []string{"gcc", "clang"} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			test(t, need.Program(t, name))
		})
	}
}

func TestEditedFileChangesTheInputs(t *testing.T) {
	const plain = "#include <m.h>\n"
	withEachCompiler(t, func(t *testing.T, cc string) {
		write(t, "options", "-I 'inc'")
		write(t, "wrapper", "#!/bin/sh\nexec "+cc+` -Iinc "$@"`)
		write(t, "top/outer.h", `#include "../inc/m.h"`)
		write(t, "next/m.h", "#include_next <m.h>")
		for name, c := range map[string]struct{ command, variable, source, edited string }{
			"-I":             {cc + " -Iinc", "", plain, "inc/m.h"},
			"-isystem":       {cc + " -isystem inc", "", plain, "inc/m.h"},
			"-idirafter":     {cc + " -idirafter inc", "", plain, "inc/m.h"},
			"-iquote":        {cc + " -iquote inc", "", `#include "m.h"`, "inc/m.h"},
			"-iwithprefix":   {cc + " -iprefix ./ -iwithprefix inc", "", plain, "inc/m.h"},
			"-include":       {cc + " -include inc/m.h", "", "", "inc/m.h"},
			"-Wp":            {cc + " -Wp,-Iinc", "", plain, "inc/m.h"},
			"response file":  {cc + " @options", "", plain, "inc/m.h"},
			"wrapper":        {"./wrapper", "", plain, "inc/m.h"},
			"CPATH":          {cc, "CPATH", plain, "inc/m.h"},
			"C_INCLUDE_PATH": {cc, "C_INCLUDE_PATH", plain, "inc/m.h"},
			"nested":         {cc + " -Itop", "", "#include <outer.h>", "inc/m.h"},
			"include_next":   {cc + " -Inext -Iinc", "", plain, "inc/m.h"},
			"computed":       {cc + " -Iinc", "", "#define H <m.h>\n#include H\n", "inc/m.h"},
			"comment":        {cc + " -Iinc", "", "/* a */ # /* b */ include /* c */ <m.h>\n", "inc/m.h"},
			"continued line": {cc + " -Iinc", "", "#inc\\\nlude \\\n<m.h>\n", "inc/m.h"},
			"new, in front":  {cc + " -Ifront -Iinc", "", plain, "front/m.h"},
			"new, asked for": {cc + " -Iinc", "", "#if __has_include(<new.h>)\n#endif", "inc/new.h"},
			"object":         {cc + " m.o", "", "", "m.o"},
			"library":        {cc + " -Linc -lmodel", "", "", "inc/libmodel.a"},
			"library path":   {cc + " -lmodel", "LIBRARY_PATH", "", "inc/libmodel.so"},
		} {
			t.Run(name, func(t *testing.T) {
				write(t, "inc/m.h", "#define K 1")
				write(t, "m.o", "")
				if c.variable != "" {
					t.Setenv(c.variable, "inc")
				}
				before := inputsUnder(t, c.command, c.source)
				write(t, c.edited, "#define K 2")
				if maps.Equal(before, inputsUnder(t, c.command, c.source)) {
					t.Errorf("the inputs are still %v", before)
				}
			})
		}
	})
}

func TestOnlyOptionsThatChangeTheMeaningAreInputs(t *testing.T) {
	const source = "#include <math.h>\n#include <stdio.h>\n#include <assert.h>\n#include <m.h>\nint k = K;"
	var first Inputs
	withEachCompiler(t, func(t *testing.T, cc string) {
		write(t, "a/m.h", "int m;")
		write(t, "b/m.h", "int m;")
		write(t, "b/unused.h", "")
		if first == nil {
			first = inputsUnder(t, cc+" -Ia -DK=1", source)
		}
		for options, same := range map[string]bool{
			"-Ia -DK=1": true, "-isystem b -D K": true, "-Ib -DK=2 -UK -DK=1": true, "-Ia -Wp,-DK=1": true,
			"-Ia -DK=1 -O1 -g -Wall -mtune=generic -D_FORTIFY_SOURCE=2": true,
			"-Ia -DK=2": false, "-Ia": false, "-Ia -DK=1 -DNDEBUG": false, "-Ia -DK=1 -funsigned-char": false, "-Ia -DK=1 -ffast-math": false,
		} {
			if got := inputsUnder(t, cc+" "+options, source); maps.Equal(got, first) != same {
				t.Errorf("%s gives %v, and the first gave %v", options, got, first)
			}
		}
	})
}

func TestShortageIsNotTheSourcesFault(t *testing.T) {
	t.Chdir(t.TempDir())
	for log, refused := range map[string]bool{
		"cc1: fatal error: error writing to /tmp/a.s: No space left on device":    false,
		"gcc: fatal error: Killed signal terminated program cc1":                  false,
		"k.c:1:1: error: expected ';'\n    1 | puts(\"No space left on device\")": true,
	} {
		write(t, "log", log)
		write(t, "cc", "#!/bin/sh\n[ $1 = --version ] || [ $1 = '-###' ] || { cat log >&2; exit 1; }")
		t.Setenv("CC", "./cc")
		c, err := Find(t.Context())
		if err == nil {
			_, err = c.Compile(t.Context(), "", Strict)
		}
		if _, got := err.(Refusal); got != refused || !strings.Contains(err.Error(), log) { //nolint:errorlint // it is not wrapped
			t.Errorf("%s: got %T: %[2]v", log, err)
		}
	}
}
