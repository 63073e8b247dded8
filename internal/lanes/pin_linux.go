package lanes

import "golang.org/x/sys/unix"

// pinThread confines the calling thread to the nth core of those it may use, wrapping around.
func pinThread(n int) (unpin func() error, err error) {
	var allowed, only unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	for core, skip := 0, n%allowed.Count(); skip >= 0; core++ {
		if allowed.IsSet(core) {
			if skip == 0 {
				only.Set(core)
			}
			skip--
		}
	}
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return nil, err
	}
	return func() error { return unix.SchedSetaffinity(0, &allowed) }, nil
}
