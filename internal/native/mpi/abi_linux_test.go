package mpi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/fanfold/fanfold/internal/native/mpi"
	"github.com/fanfold/fanfold/internal/testenv/mpitest"
)

const headerProgram = `
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#define CHECK(claim) if (!(claim)) { printf("false: %%s\n", #claim); failed = 1; }

int main(void) {
	int failed = 0;
	%s
	union { unsigned long long words[4]; MPI_Status status; } u = {{0}};
	MPI_Init(0, 0);
	MPI_Status_set_elements_x(&u.status, MPI_BYTE, %d);
	MPI_Status_set_cancelled(&u.status, 1);
	printf("%%llu %%llu %%llu %%llu\n", u.words[0], u.words[1], u.words[2], u.words[3]);
	MPI_Finalize();
	return failed;
}
`

func TestConstantsMatchTheHeaders(t *testing.T) {
	const size int64 = 5<<32 + 1<<31 + 7
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		source := filepath.Join(t.TempDir(), "header.c")
		if err := os.WriteFile(source, fmt.Appendf(nil, headerProgram, mpi.HeaderChecks(l.Family), size), 0o600); err != nil {
			t.Fatal(err)
		}
		result := l.Exec(t, 1, nil, l.Compile(t, source))
		var words [4]uint64
		if _, err := fmt.Sscan(result.Output, &words[0], &words[1], &words[2], &words[3]); err != nil || result.Code != 0 {
			t.Fatalf("code %d:\n%s", result.Code, result.Output)
		}
		if n, known := mpi.StatusBytes(l.Family, words); known != (l.Family != mpi.StandardABI) || known && int64(n) != size {
			t.Errorf("the status of %d bytes reads as %d, %v", size, n, known)
		}
	})
}
