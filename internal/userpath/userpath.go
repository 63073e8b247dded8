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
	variable = regexp.MustCompile(`(^|/)?\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})`)
)

// foreign matches what only another program can follow. Taken as it is, it would name an odd new folder or file.
var foreign = []struct {
	form  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^[a-z][a-z0-9]+://`), "is a URL; give the path of a file"},
	{regexp.MustCompile("(\\$[({]|`)[^/]*/"), "needs a shell; only ~, $NAME and ${NAME} are expanded"},
	{regexp.MustCompile(`^%\w+%[/\\]`), "has a variable in Windows' form; write $NAME"},
}

var windowsPath = regexp.MustCompile(`^([A-Za-z]:[/\\]|(\.\.?|~|\\)\\)`)

// Expand replaces a leading ~ or ~user, and each $NAME or ${NAME}. Apart from the ~, a path stays as it is if
// it names a file that exists, as seen from dir.
func Expand(dir, path string) (_ string, err error) {
	if len(path) > maxBytes {
		return "", fmt.Errorf("%.80s... is longer than a path can be", path)
	}
	var start string
	if m := home.FindStringSubmatch(path); m != nil {
		if start, err = homeOf(m[1]); err == nil {
			path = path[1+len(m[1]):]
		} else if m[1] == "" || m[2] != "" { // and not a name such as ~draft.npy
			return "", fmt.Errorf("cannot expand ~%s: %w; write the full path", m[1], err)
		}
	}
	expanded, err := expandVariables(path)
	if err == nil {
		err = checkForm(start + expanded)
	}
	if (err != nil || expanded != path) && exists(dir, start+path) {
		return start + path, nil
	} else if err != nil {
		return "", fmt.Errorf("%.200s %w", start+path, err)
	}
	return start + expanded, nil
}

// expandVariables leaves a dollar sign, as in a$b.npy, that is unlikely to have been meant for a variable.
func expandVariables(path string) (string, error) {
	var expanded strings.Builder
	last := 0
	for _, m := range variable.FindAllStringSubmatchIndex(path, -1) {
		from, startsName, braced := max(m[0], m[3]), m[2] >= 0, m[6] >= 0
		name := strings.Trim(path[from:m[1]], "${}")
		if value := os.Getenv(name); value != "" {
			expanded.WriteString(path[last:from] + value)
			last = m[1]
		} else if startsName || braced || name == strings.ToUpper(name) {
			return "", fmt.Errorf("needs the variable %.80s, which is not set", name)
		}
		if expanded.Len() > maxBytes {
			return "", errors.New("expands to more than a path can hold")
		}
	}
	return expanded.String() + path[last:], nil
}

func checkForm(path string) error {
	if runtime.GOOS != "windows" && windowsPath.MatchString(path) {
		return errors.New("is a path on Windows; write one of this machine, with /")
	}
	for _, f := range foreign {
		if f.form.MatchString(path) {
			return errors.New(f.cause)
		}
	}
	return nil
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
