package mpi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyTheMpirunOfThisJobIsOwn(t *testing.T) {
	const variable = "FANFOLD_TEST_LAUNCHED"
	if os.Getenv(variable) != "" {
		fmt.Println("own:", ownMpirun(variable) != "")
		return
	}
	folder := t.TempDir()
	for _, name := range []string{"mpirun", "hydra_pmi_proxy", "orted", "wrapper", "scheduler"} {
		if output, err := exec.Command("cp", "/bin/sh", filepath.Join(folder, name)).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for chain, want := range map[string]bool{
		"mpirun":                           true,
		"mpirun wrapper":                   true,
		"mpirun hydra_pmi_proxy wrapper":   true,
		"mpirun orted":                     false,
		"mpirun wrapper hydra_pmi_proxy":   false,
		"mpirun scheduler":                 false,
		"mpirun hydra_pmi_proxy scheduler": false,
	} {
		var line []string
		for name := range strings.FieldsSeq(chain) {
			script := `"$@"; exit`
			if name != "wrapper" {
				script = variable + "=" + name + " " + script
			}
			line = append(line, filepath.Join(folder, name), "-c", script, name)
		}
		output, err := exec.Command(line[0], append(line[1:], self, "-test.run=^"+t.Name()+"$")...).CombinedOutput()
		if err != nil || !strings.Contains(string(output), fmt.Sprint("own: ", want)) {
			t.Errorf("under %s: %v\n%s", chain, err, output)
		}
	}
}
