#include "scale.h"
FF_FN void item(ff_item it) {
  it.y[0] = scaled(it.x[0], it.gain[it.index % 2]) * it.rate + it.offset;
  it.y[1] = ff_uniform(&it);
  it.odd[0] = it.index % 2;
  ff_tally(it.total, it.index % 2, it.y[0]);
  ff_tally(it.count, (int)(4 * it.y[1]), 1);
  ff_tally(it.most, 0, it.y[1]);
}
