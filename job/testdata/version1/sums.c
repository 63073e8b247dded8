// Every sum so far is a whole number of quarters, so plain float additions do not round.
FF_FN void item(ff_item it) {
  ff_tally(it.single, it.index % 3, 0.25f * (it.index % 5));
  ff_tally(it.twice, it.index % 2, -0.25 * it.index);
  ff_tally(it.count, 0, 1);
  ff_tally(it.least, 0, it.index + 0.5);
}
