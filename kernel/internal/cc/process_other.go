//go:build !linux

package cc

import "os/exec"

func confine(*exec.Cmd, string) (release func()) { return func() {} }
