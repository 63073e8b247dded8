package dispatcher

// On the fast path a worker keeps its lane and goes straight on to its run's next batch. It admits
// that batch through plan and accept, like any other. What it skips is releasing the lane, asking
// the policy and taking the lane again, which write to cache lines that all lanes share.

// onFastPath reports whether scheduling would only give the worker's lane back to its run.
func (w *worker[I, O]) onFastPath() bool {
	d, r := w.d, w.run
	return d.hints.Batch > 0 && // the policy's answer is known, and it need not be told
		!w.failed() && // a failure may need a retry, or end the run
		len(d.runs) == 1 && // runs take turns
		r.waiting == 0 && // retries go ahead of new batches
		d.idle == 0 && // an idle lane needs work too
		len(d.withheld) == 0 && // and so does one that was kept idle for this batch
		(r.inMemory || !w.lane.Locked()) // a lane that is tied to a thread must not block in a generator
}

// continueAfterBatch files the worker's result, and has it generate or fetch the next batch.
func (w *worker[I, O]) continueAfterBatch() {
	r, load := w.run, w.task.len
	w.fileResult(r)
	var p plan
	r.plan(&p, w.d.hints.Batch)
	if p.size > 0 && r.inMemory {
		r.next(p.size, &w.generated)
		w.continueWith(&p, load)
		return
	}
	r.active--
	if p.size == 0 {
		w.d.release(w, load)
		w.findWork()
		return
	}
	w.d.states[w.device].Load -= load
	r.fetch, r.fetcher = fetchOnLane, w
	// A needless write would take this cache line from the other lanes.
	if r.planned.size != p.size || r.planned.surplus != p.surplus {
		r.planned = p
	}
	w.state = laneFetching
}

// continueAfterFetch has the worker run the batch that it fetched.
func (w *worker[I, O]) continueAfterFetch() {
	r := w.run
	r.fetch, r.fetcher = fetchNone, nil
	r.active++
	w.state = laneRunning
	w.continueWith(&r.planned, 0)
}

// continueWith makes what the generator gave the task of a running worker, or else releases the
// worker. load is the number of items that its device counts for it so far.
func (w *worker[I, O]) continueWith(p *plan, load int) {
	r := w.run
	if accepted := r.accept(p, &w.generated, &w.task); !accepted {
		r.active--
		w.d.release(w, load)
		w.findWork()
		return
	}
	if w.task.len != load {
		w.d.states[w.device].Load += w.task.len - load
	}
	w.yield = r.readerNeedsCore()
}
