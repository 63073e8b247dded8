// Package userpath reads a path as a shell would, for the places that no shell sees: a job file, a
// flag written --name=~/file, or a variable that a container's configuration sets.
package userpath

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// maxBytes is the longest path that Linux takes.
const maxBytes = 4095

var (
	home     = regexp.MustCompile(`^~([\w.-]*)(/|$)`)
	variable = regexp.MustCompile(`\$(?:[A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)

	// Only another program can follow these. Taken as they are, they would name an odd new folder or file.
	url             = regexp.MustCompile(`^[a-z][a-z0-9]+://`)
	substitution    = regexp.MustCompile("(\\$[({]|^`).*/")
	windowsVariable = regexp.MustCompile(`^%\w+%[/\\]`)
	windowsPath     = regexp.MustCompile(`^([A-Za-z]:[/\\]|(\.\.?|~|\\)\\)`)
)

// Expand replaces a leading ~ or ~user, and variables. The name of a file or folder that exists, as seen
// from dir, stays as it is.
func Expand(dir, path string) (string, error) {
	if len(path) > maxBytes {
		return "", fmt.Errorf("%.80s... is longer than a path can be", path)
	}
	var done strings.Builder
	for name := range strings.SplitAfterSeq(path, "/") {
		expanded, err := expandVariables(name)
		if done.Len() == 0 && err == nil {
			expanded, err = expandStart(path, expanded)
		}
		if (err != nil || expanded != name) && exists(dir, done.String()+name) {
			expanded, err = name, nil
		}
		if done.WriteString(expanded); done.Len() > maxBytes {
			err = errors.New("expands to more than a path can hold")
		}
		if err != nil {
			return "", fmt.Errorf("%.200s %w", path, err)
		}
	}
	return done.String(), nil
}

// expandVariables takes one name of a path, with its slash if it is a folder's. Names such as $a.npy and
// US$D.npy are a user's to choose, so a variable without braces must be set, and be in capitals or a whole folder.
func expandVariables(name string) (expanded string, err error) {
	if substitution.MatchString(variable.ReplaceAllString(name, "x")) {
		return "", errors.New("needs a shell; only ~, $NAME and ${NAME} are expanded")
	}
	expanded = variable.ReplaceAllStringFunc(name, func(written string) string {
		key := strings.Trim(written, "${}")
		braced, folder := written[1] == '{', written+"/" == name
		capitals := key == strings.ToUpper(key) && key != strings.ToLower(key)
		switch value := os.Getenv(key); {
		case value != "" && (braced || folder || capitals):
			return value[:min(len(value), maxBytes+1)]
		case braced, folder && capitals:
			err = fmt.Errorf("needs the variable %.80s, which is not set", key)
		}
		return written
	})
	return expanded, err
}

// expandStart takes the first name of a path, whose variables are expanded.
func expandStart(path, name string) (string, error) {
	switch m := home.FindStringSubmatch(path); {
	case m != nil:
		folder, err := homeOf(m[1])
		if err == nil {
			return folder + m[2], nil
		} else if m[1] == "" || m[2] != "" { // and not a name such as ~draft.npy
			return "", fmt.Errorf("starts with a home folder that is not known: %w; write the full path, or ./ before it", err)
		}
	case url.MatchString(path), url.MatchString(name):
		return "", errors.New("is a URL; give the path of a file")
	case windowsVariable.MatchString(name):
		return "", errors.New("has a variable in Windows' form; write $NAME")
	case runtime.GOOS != "windows" && windowsPath.MatchString(name):
		return "", errors.New("is a path on Windows; write one of this machine, with /")
	}
	return name, nil
}

func homeOf(name string) (string, error) {
	// Without cgo, Lookup knows only /etc/passwd, and a cluster's users are seldom there.
	if name == "" || name == os.Getenv("USER") {
		return os.UserHomeDir()
	}
	u, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return u.HomeDir, nil
}

func exists(dir, path string) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	_, err := os.Lstat(path)
	return err == nil
}
