// Package cc compiles C into a shared library for this machine's CPU, with the system's compiler.
package cc

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fanfold/fanfold/internal/native/mpi"
)

// A Compiler is gcc, clang, or a program that takes their options.
type Compiler struct {
	// Version is the first line of what --version prints.
	Version string
	// Identity changes whenever the same source could compile to other code: with the compiler, its
	// options or the CPU.
	Identity string
	command  []string
	// One of these is the major version.
	gcc, clang int
	avx512     bool
}

var (
	clangVersion = regexp.MustCompile(`clang version (\d+)`)
	gccVersion   = regexp.MustCompile(`\) (\d+)\.`)
)

// A Refusal is the log of a compiler that ran and failed.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Find returns the compiler that $CC names, with any options that follow it there, or else the
// first of cc, gcc and clang.
func Find(ctx context.Context) (*Compiler, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("kernels run only on Linux")
	}
	command, err := locate()
	if err != nil {
		return nil, err
	}
	c := &Compiler{command: command}
	version, _, err := c.run(ctx, "", "--version")
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w", command[0], err)
	}
	c.Version, _, _ = strings.Cut(version, "\n")
	if m := clangVersion.FindStringSubmatch(version); m != nil {
		c.clang, _ = strconv.Atoi(m[1])
	} else if m := gccVersion.FindStringSubmatch(version); m != nil {
		c.gcc, _ = strconv.Atoi(m[1])
	}
	file, err := os.Stat(command[0])
	if err != nil {
		return nil, err
	}
	cpu := processor()
	c.avx512 = strings.Contains(cpu, " avx512f") && !slices.Contains(command, "-mno-avx512f")
	c.Identity = fmt.Sprintln(command, version, file.Size(), file.ModTime().UnixNano(), c.options(^Strict), runtime.GOARCH, cpu)
	return c, nil
}

func locate() ([]string, error) {
	if set := strings.TrimSpace(os.Getenv("CC")); set != "" {
		command := []string{set}
		if _, err := exec.LookPath(set); err != nil {
			command = strings.Fields(set)
		}
		path, err := exec.LookPath(command[0])
		if err != nil {
			return nil, fmt.Errorf("install gcc or clang, or correct CC: %w", err)
		}
		command[0], err = filepath.Abs(path)
		return command, err
	}
	for _, name := range []string{"cc", "gcc", "clang"} {
		if path, err := exec.LookPath(name); err == nil {
			return []string{path}, nil
		}
	}
	return nil, errors.New("none of cc, gcc and clang is on PATH: install one " +
		"(apt install gcc libc6-dev, or dnf install gcc), or set CC")
}

// processor describes what -march=native depends on, so that unlike machines can share a cache.
func processor() string {
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		host, _ := os.Hostname()
		return host
	}
	defer f.Close()
	var description []string
	for lines := bufio.NewScanner(f); lines.Scan() && lines.Text() != ""; {
		name, _, _ := strings.Cut(lines.Text(), ":")
		if slices.Contains([]string{"vendor_id", "cpu family", "model", "flags", "Features"}, strings.TrimSpace(name)) {
			description = append(description, lines.Text())
		}
	}
	return strings.Join(description, "\n")
}

func (c *Compiler) run(ctx context.Context, stdin string, args ...string) (output, log string, err error) {
	cmd := exec.CommandContext(ctx, c.command[0], slices.Concat(c.command[1:], args)...)
	// The version is part of the cache key, and must not vary with the language.
	cmd.Env = append(mpi.ChildEnv(os.Environ()), "LC_ALL=C")
	cmd.WaitDelay = time.Second
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err = cmd.Run()
	if ctx.Err() != nil {
		return "", "", context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() && stderr.Len() > 0 {
		return "", "", Refusal(strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), stderr.String(), err
}
