/* Columns 2k and 2k + 1 are function k in double and in float. CALLS lists them. */
#define UNARY(k, name) it.y[2 * k] = name(x), it.y[2 * k + 1] = name##f((float)x);
#define BINARY(k, name) it.y[2 * k] = name(x, w), it.y[2 * k + 1] = name##f((float)x, (float)w);

FF_FN void item(ff_item it) {
  double z = ff_normal(&it);
  double u = ff_uniform(&it);
  double w = 3 * ff_normal(&it);
  double x = z * exp(12 * u * u - 2);
  CALLS
}
