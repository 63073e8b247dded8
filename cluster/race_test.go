//go:build race

package cluster_test

// raceEnabled says that sync.Pool drops items at random, so that calls allocate.
const raceEnabled = true
