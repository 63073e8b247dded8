// Fanfold runs batch jobs on every CPU core and GPU of a machine. See `fanfold help`.
package main

import "github.com/fanfold/fanfold/cli"

func main() { cli.Main() }
