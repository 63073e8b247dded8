//go:build unix

package userpath

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
)

func setUp(t *testing.T) (dir string) {
	for name, value := range map[string]string{"HOME": "/home/$me", "USER": "not-in-passwd", "SCRATCH": "/s", "ID": "7", "EMPTY": "", "ODD": "~/$ID", "b": "", "low": "l", "_": "/bin/x"} {
		t.Setenv(name, value)
	}
	dir = t.TempDir()
	for _, name := range []string{"$ID.npy", `C:\x.npy`} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestExpand(t *testing.T) {
	dir := setUp(t)
	cases := map[string]string{
		"~": "/home/$me", "~/y.npy": "/home/$me/y.npy", "~not-in-passwd/y": "/home/$me/y", "~/$ID/y": "/home/$me/7/y",
		"$SCRATCH/y_$ID.npy": "/s/y_7.npy", "${SCRATCH}x/${ID}$ID": "/sx/77", "a/$ODD": "a/~/$ID",
		"$low/y_${low}.npy": "l/y_l.npy",
	}
	for _, plain := range []string{"", "y.npy", "./~/y", "a/~/y", "~draft.npy", "y.npy~", "a$b.npy", "5$", "$1.npy", "$(x).npy", "a b/é:1.npy", "$ID.npy", `C:\x.npy`,
		"cost$.npy", "$b.npy", "$b/y.npy", "$low.npy", "x$_.npy", "US$EMPTY.npy", "US$EMPTY/y.npy", "a`b/y.npy"} {
		cases[plain] = plain
	}
	if root, err := user.Lookup("root"); err == nil {
		cases["~root/y"] = root.HomeDir + "/y"
	}
	for path, want := range cases {
		if got, err := Expand(dir, path); got != want || err != nil {
			t.Errorf("%s is %q, %v; want %s", path, got, err, want)
		}
	}
}

func TestFoldersThatExistKeepTheirNames(t *testing.T) {
	dir := setUp(t)
	for _, folder := range []string{"~", "~no-such-user", "$SCRATCH", "$EMPTY", "a/${ID}", "$(x)", "c:", "s3:"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o777); err != nil {
			t.Fatal(err)
		}
		if got, err := Expand(dir, folder+"//new/$ID.npy"); got != folder+"//new/7.npy" || err != nil {
			t.Errorf("a new file in %s is %q, %v", folder, got, err)
		}
	}
}

func TestPathsThatWouldMakeAnOddFileAreRefused(t *testing.T) {
	dir := setUp(t)
	t.Setenv("LONG", strings.Repeat("x", 1000))
	for path, want := range map[string]string{
		"$EMPTY/y": "EMPTY, which is not set", "y_${b}.npy": "b, which is not set",
		"~no-such-user/y": "write the full path", "s3://bucket/y": "URL", "file:///y": "URL",
		"$(pwd)/y": "needs a shell", "`pwd`/y": "needs a shell", "${X:-out}/y": "needs a shell",
		`%TEMP%\y`: "write $NAME", `D:\y.npy`: "Windows", `.\y.npy`: "Windows", `\\server\y.npy`: "Windows",
		strings.Repeat("x", 5000): "longer than a path", strings.Repeat("$LONG", 800): "more than a path",
	} {
		if got, err := Expand(dir, path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s is %.40q, %v; want %q", path, got, err, want)
		}
	}
	t.Setenv("HOME", "")
	if _, err := Expand(dir, "~/y"); err == nil || !strings.Contains(err.Error(), "HOME") {
		t.Errorf("without a home: %v", err)
	}
}
