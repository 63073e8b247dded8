package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
)

// findProgram returns a path that holds in any working folder.
func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// runQuietly shows a command's output only in its error.
func runQuietly(cmd *exec.Cmd) error {
	if text, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, bytes.TrimSpace(text))
	}
	return nil
}
