package nodeshare

import "golang.org/x/sys/unix"

// allowedCores lists the cores that this process may run on, or none if the system does not tell.
func allowedCores() (cores []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(unix.Getpid(), &set) != nil {
		return nil
	}
	for core, left := 0, set.Count(); left > 0; core++ {
		if set.IsSet(core) {
			cores, left = append(cores, core), left-1
		}
	}
	return cores
}
