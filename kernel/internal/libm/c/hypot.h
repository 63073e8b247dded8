/* hypot: under 2 ULP (0.97 seen). A power of two keeps the squares in range. */
FF__FN FF__REAL FF__N(hypot)(FF__REAL x, FF__REAL y) {
  const FF__REAL edge = FF__BY_WIDTH(0x1p500, 0x1p50f), shift = FF__BY_WIDTH(0x1p600, 0x1p90f);
  FF__REAL a = FF__ABS(x), b = FF__ABS(y), large = FF__PICK(a < b, b, a), small = FF__PICK(a < b, a, b);
  FF__REAL scale = FF__PICK(large > edge, 1 / shift, FF__PICK(large < 1 / edge, shift, 1));
  FF__REAL unscale = FF__N(of_bits)(2 * FF__N(bits)(1) - FF__N(bits)(scale));
  large *= scale, small *= scale;
  FF__REAL length = FF__SQRT(FF__FMA(large, large, small * small)) * unscale;
  return FF__PICK(a == FF__INFINITY, a, FF__PICK(b == FF__INFINITY, b, length));
}
