package cli

import (
	"fmt"
	"strings"

	"github.com/fanfold/fanfold/job"
	"github.com/spf13/cobra"
)

func (a *app) checkCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "check JOB",
		Short: "Validate a job and compile its kernel, without running it",
		Args:  oneArgument("job file"),
	}
	flags := addJobFlags(c)
	c.RunE = func(c *cobra.Command, args []string) error {
		j, err := flags.load(args[0])
		if err != nil {
			return err
		}
		report, err := j.Check(c.Context(), job.Options{Stop: a.stop, OnWarning: a.warn})
		if err != nil {
			return err
		}
		var devices []string
		for _, d := range report.Devices {
			devices = append(devices, d.Device)
		}
		size := plural(report.Total/report.Points, "item")
		if report.Points > 1 {
			size += " at each of " + plural(report.Points, "sweep point")
		}
		_, err = fmt.Fprintf(a.stdout, "%s is ready: %s, on %s\n", args[0], size, strings.Join(devices, ", "))
		return err
	}
	return c
}
