package cli

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fanfold/fanfold/internal/npy"
	"github.com/fanfold/fanfold/job"
)

//go:embed starter
var starter embed.FS

const starterItems = 10_000

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Write a small job that runs as it is",
		Args:  oneArgument("folder"),
		RunE: func(_ *cobra.Command, args []string) error {
			dir, err := expandPath(args[0])
			if err == nil {
				err = writeStarter(dir)
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(a.stdout, "Wrote a job. Run it with:\n  fanfold run %s\n", filepath.Join(dir, "job.yaml"))
			return err
		},
	}
}

func writeStarter(dir string) error {
	// The job's outputs are on the list, since running it would replace them.
	for _, name := range []string{"job.yaml", "decay.c", "job.schema.json", "x.npy", "gain.npy", "y.npy", "hist.npy"} {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return usageError{fmt.Errorf("%s exists, and init overwrites nothing; name another folder", path)}
		}
	}
	sources, err := fs.Sub(starter, "starter")
	if err == nil {
		err = os.CopyFS(dir, sources)
	}
	if err != nil {
		return err
	}
	x := make([]float64, starterItems)
	for i := range x {
		x[i] = float64(i) / starterItems
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "job.schema.json"), []byte(job.Schema()), 0o666),
		npy.Save(filepath.Join(dir, "x.npy"), x, []int{len(x)}),
		npy.Save(filepath.Join(dir, "gain.npy"), []float64{2}, []int{1}))
}
