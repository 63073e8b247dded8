/* NONCE differs in every run, so no cache has this kernel. */
FF_FN void item(ff_item it) {
  if (it.index >= it.limit) { ff_fail(&it, 7); return; }
  it.y[0] = it.x[0] * NONCE + it.steps[it.index % it.steps_len];
}
