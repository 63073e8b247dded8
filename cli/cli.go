// Package cli is the fanfold command. A program that calls [Main] after registering Go functions
// with package job has the same command, and its job files can name those functions.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/internal/guard"
	"github.com/fanfold/fanfold/internal/ranks/liveness"
	"github.com/fanfold/fanfold/internal/rlimit"
	"github.com/fanfold/fanfold/internal/sentinel"
	"github.com/fanfold/fanfold/job"
)

// The exit codes.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// Main runs the command on the program's arguments, and exits with its code. It takes over SIGINT
// and SIGTERM: the first ends a run at a checkpoint, and a second ends the process at once.
func Main() {
	keepOwnAccess()
	guard.OwnsProcess = true
	a := &app{stdout: os.Stdout, stderr: os.Stderr}
	if warning := rlimit.Fit(); warning != "" {
		a.warn(warning)
	}
	a.stop, a.save = watchSignals(a.isQuietRank)
	liveness.HurryOn(a.stop)
	go a.quitIfRanksNeverStart()
	code := a.execute(context.Background(), os.Args[1:])
	a.finalizeRanks(code)
	os.Exit(code)
}

// Run is like [Main] with the given arguments and output, but returns the exit code and leaves
// signals alone. The end of ctx acts like a first interrupt. Under an MPI launcher every rank must
// call it alike, and [cluster.Finalize] is left to the caller.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr, stop: ctx.Done()}
	return a.execute(context.WithoutCancel(ctx), args)
}

// An app is what the subcommands share. Results go to stdout; progress and problems go to stderr.
type app struct {
	stdout, stderr io.Writer
	stop           <-chan struct{}              // closed by an interrupt
	save           <-chan struct{}              // given a value by each signal that asks for a checkpoint
	joining        atomic.Bool                  // MPI is waiting for all ranks to start
	world          atomic.Pointer[cluster.Comm] // nil unless the subcommand runs on ranks
}

// A usageError is a mistake on the command line.
type usageError struct{ error }

// errUsage matches a usageError, on other ranks too.
var errUsage = errors.New("a mistake on the command line")

func init() { sentinel.Register(errUsage) }

func (usageError) Is(target error) bool { return target == errUsage }

func (a *app) execute(ctx context.Context, args []string) int {
	root := &cobra.Command{
		Use:           "fanfold",
		Short:         "Run batch jobs on every CPU core and GPU",
		Example:       "  fanfold init demo\n  fanfold run demo/job.yaml",
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       version(),
	}
	root.SetVersionTemplate("fanfold {{.Version}}\n")
	root.AddCommand(a.runCommand(), a.checkCommand(), a.benchCommand(), a.initCommand(), a.devicesCommand(), a.selftestCommand(), a.schemaCommand(), a.versionCommand())
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !a.isQuietRank() {
		fmt.Fprintf(a.stderr, "fanfold: %v\n", err)
	}
	if !parsed {
		fmt.Fprintf(a.stderr, "See '%s --help'.\n", command.CommandPath())
		return exitUsage
	}
	return exitCode(err)
}

func exitCode(err error) int {
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, job.ErrStopped):
		return exitInterrupted
	case errors.As(err, new(*job.Error)), errors.Is(err, errUsage):
		return exitUsage
	}
	return exitFailed
}

func (a *app) warn(message string) { fmt.Fprintf(a.stderr, "fanfold: warning: %s\n", message) }

// oneArgument accepts exactly one argument, and says what it is.
func oneArgument(what string) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one %s, and got %d", c.Name(), what, len(args))
		}
		return nil
	}
}
