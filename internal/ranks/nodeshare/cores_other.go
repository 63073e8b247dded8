//go:build !linux

package nodeshare

// allowedCores has no use on this system, where there are no other ranks.
func allowedCores() []int { return nil }
