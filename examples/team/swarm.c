//go:build ignore

// One time step of one oscillator in the Kuramoto model: it runs at a pace of its own, and is
// pulled towards the mean phase of all the others.
FF_FN void item(ff_item it) {
  // An item's random stream starts afresh in each step, so the oscillator keeps its pace.
  double pace = 0.5 * ff_normal(&it);
  double phase = it.first ? 6.283185307179586 * ff_uniform(&it) : it.phase[0];
  phase += 0.1 * (pace + it.pull_y * cos(phase) - it.pull_x * sin(phase));
  it.next[0] = phase;
  // Whole numbers add up to the same in any order, and so on any number of workers.
  ff_tally(it.field, 0, (long long)(it.scale * cos(phase)));
  ff_tally(it.field, 1, (long long)(it.scale * sin(phase)));
}
