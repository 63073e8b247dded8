package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/fanfold/fanfold/job"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of job files, for editors",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(a.stdout, job.Schema())
			return err
		},
	}
}
