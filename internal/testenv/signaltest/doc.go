// Package signaltest checks that native libraries leave the signal handlers alone.
package signaltest
