//go:build unix

package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnotherFolderIsTriedOnlyIfTheFirstIsToBlame(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	for text, retried := range map[string]bool{
		"ld: final link failed: No space left on device":               true,
		"FOLDER/kernel.so: failed to map segment from shared object":   true,
		"ld: cannot open output FOLDER/kernel.so: Permission denied":   true,
		"ld: cannot find /opt/libmodel.a: Permission denied":           false,
		"FOLDER/0.s: undefined reference to `no_space_left_on_device`": false,
	} {
		err := With(func(folder string) error {
			if filepath.Dir(folder) != temporary {
				return nil
			}
			return errors.Join(os.WriteFile(folder+"/file", nil, 0o600), errors.New(strings.ReplaceAll(text, "FOLDER", folder)))
		})
		if left, _ := os.ReadDir(temporary); (err == nil) != retried || len(left) > 0 {
			t.Errorf("%s: got %v, and %d files are left", text, err, len(left))
		}
	}
}

func TestEachFoldersFaultIsNamed(t *testing.T) {
	gone := filepath.Join(t.TempDir(), "gone")
	t.Setenv("TMPDIR", gone)
	err := With(func(folder string) error { return fmt.Errorf("write %s: disk quota exceeded", folder) })
	for _, want := range []string{"set TMPDIR or FANFOLD_CACHE", gone + ": no such file or directory", ": disk quota exceeded"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
}
