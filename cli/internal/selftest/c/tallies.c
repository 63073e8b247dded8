/* A GPU keeps the short tallies in shared memory, and the long one in its main memory. */
FF_FN void item(ff_item it) {
  double x = it.x[0];
  ff_tally(it.few, it.index % it.few_len, x);
  ff_tally(it.many, it.index % it.many_len, x);
  ff_tally(it.narrow, it.index % it.narrow_len, (float)x);
  ff_tally(it.most, it.index % it.most_len, x);
  ff_tally(it.indexes, it.index % it.indexes_len, it.index);
}
