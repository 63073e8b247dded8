/* The rounding functions that compilers do not vectorise themselves. All are exact. */

/* Adding a whole half would carry the number just below a half up to 1. */
FF__FN FF__REAL FF__N(round)(FF__REAL x) {
  return FF__TRUNC(x + FF__COPYSIGN(FF__BY_WIDTH(0x1.fffffffffffffp-2, 0x1.fffffep-2f), x));
}

#if FF__DOUBLE
/* Converts a whole number. A NaN or one out of range gives the lowest integer. */
FF__FN int64_t ff__integer(double whole) {
#if defined __AVX2__ && !defined __AVX512DQ__ /* which has no such conversion for vectors */
  double high = FF__FMA(whole, 0x1p-32, FF__ROUNDER), low = FF__FMA(high - FF__ROUNDER, -0x1p32, whole) + FF__ROUNDER;
  uint64_t sum = (ff__bits(high) << 32) + (ff__bits(low) - ff__bits(FF__ROUNDER));
  return (int64_t)ff__pick_bits(FF__ABS(whole) < 0x1p63, sum, FF__SIGN);
#else
  /* Adding zero clears the sign of -0, which gcc 12 keeps if the caller converts the result back. */
  return (int64_t)FF__PICK(FF__ABS(whole) < 0x1p63, whole + 0.0, -0x1p63);
#endif
}
#endif

FF__FN long FF__N(lround)(FF__REAL x) { return ff__integer(FF__N(round)(x)); }
FF__FN long long FF__N(llround)(FF__REAL x) { return ff__integer(FF__N(round)(x)); }
FF__FN long FF__N(lrint)(FF__REAL x) { return ff__integer(FF__RINT(x)); }
FF__FN long long FF__N(llrint)(FF__REAL x) { return ff__integer(FF__RINT(x)); }
