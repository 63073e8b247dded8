package liveness

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

const (
	// settleAfter is how long a rank's waits must stay the same to count. It outlasts any message on its way.
	settleAfter = 1500 * time.Millisecond
	// warnAfter is when ranks that all wait are named, although some have goroutines that could still act.
	warnAfter = 20 * time.Second
	// callsShown bounds the messages.
	callsShown = 4
)

// A judge finds, on rank 0, the ranks that have finished and the waits that can never end.
type judge struct {
	ranks            []history
	blocked, dormant time.Duration // for how long all ranks have been
	warned           bool
	deadlocks        int
	verdict          string
}

type history struct {
	epoch     int
	unchanged time.Duration // for how long the rank has had that epoch
	awake     time.Duration // for how long it has not been dormant
}

// rule turns rank 0's own heartbeat into the one that it sends.
func (w *watch) rule(own heartbeat, elapsed time.Duration) heartbeat {
	ruling := heartbeat{Flags: own.Flags & (isHurried | isLeaving), Host: own.Host, Timeout: w.timeout}
	if w.lost.Err() != nil {
		ruling.Flags, ruling.Text = ruling.Flags|hasLost, context.Cause(w.lost).Error()
		return ruling
	}
	if w.timeout == 0 {
		return ruling
	}
	all := append(make([]heartbeat, 0, w.Size), own)
	for _, p := range w.peers {
		if all = append(all, p.latest); p.silence > settleAfter {
			all[p.rank].Flags = 0 // what it said may no longer hold
		}
	}
	if warning := w.judge.review(all, elapsed, &ruling); warning != "" {
		w.warn(warning)
	}
	return ruling
}

// review adds to ruling what follows from the latest heartbeat of every rank.
func (j *judge) review(all []heartbeat, elapsed time.Duration, ruling *heartbeat) (warning string) {
	if j.ranks == nil {
		j.ranks = make([]history, len(all))
	}
	var finished big.Int
	common, stalled, awake := ^flags(0), warnAfter, time.Duration(0)
	for rank, h := range all {
		past := &j.ranks[rank]
		past.unchanged = extend(past.unchanged, elapsed, h.Epoch == past.epoch && h.has(isWaiting))
		past.epoch, past.awake = h.Epoch, extend(past.awake, elapsed, !h.has(isDormant))
		// A goroutine that is still at work may be about to answer.
		if h.has(isFinished) && (h.has(isQuiet) && past.unchanged >= settleAfter || past.unchanged >= ruling.Timeout) {
			finished.SetBit(&finished, rank, 1)
		}
		common, stalled, awake = common&h.Flags, min(stalled, past.unchanged), max(awake, past.awake)
	}
	settled := stalled >= settleAfter
	if settled {
		ruling.Flags |= wantsIdleness
	}
	joining := common&isJoining != 0
	j.blocked = extend(j.blocked, elapsed, settled && common&isBlocked != 0)
	// A ticker is sometimes caught awake.
	j.dormant = extend(j.dormant, elapsed, j.blocked > 0 || settled && joining && awake < settleAfter)
	switch {
	case j.blocked >= settleAfter && joining: // a receive may be for a time.AfterFunc, which no goroutine shows
		j.declare("they wait for each other: " + listWaits(all))
	case j.dormant >= ruling.Timeout:
		j.declare(fmt.Sprintf("they have waited for each other for %s=%v: %s", timeoutVariable, ruling.Timeout, listWaits(all)))
	}
	ruling.Finished, ruling.Deadlocks, ruling.Text = finished.Bytes(), j.deadlocks, j.verdict

	suspect := j.blocked >= settleAfter || stalled >= warnAfter && j.dormant > 0
	if suspect && !j.warned {
		warning = fmt.Sprintf("all ranks have waited for %v, perhaps for each other; the calls fail if that reaches %s=%v: %s",
			stalled.Truncate(time.Second), timeoutVariable, ruling.Timeout, listWaits(all))
	}
	j.warned = settled && (j.warned || suspect)
	return warning
}

// extend returns for how long a condition has held.
func extend(held, elapsed time.Duration, holds bool) time.Duration {
	if !holds {
		return 0
	}
	return held + elapsed
}

func (j *judge) declare(verdict string) {
	j.deadlocks, j.verdict, j.blocked, j.dormant = j.deadlocks+1, verdict, 0, 0
}

// listWaits names the first rank in each kind of wait.
func listWaits(all []heartbeat) string {
	var shown, parts []string
	for rank, h := range all {
		if len(shown) < callsShown && (len(all) <= callsShown || !slices.Contains(shown, h.Text)) {
			shown, parts = append(shown, h.Text), append(parts, fmt.Sprintf("rank %d in %s", rank, h.Text))
		}
	}
	if more := len(all) - len(shown); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}
