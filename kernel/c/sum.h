/* A float sum is exact: a term is cut into digits at fixed places, and each place has a plane of
   integer bins. Package internal/fold/exact defines the planes, and sum.go mirrors this struct. */
typedef struct ff__sum {
  int64_t *digits[FF__PLANES];
  /* Where whatever has no digits is added, with rounding: narrow, if it is set, or else rest. */
  double *rest;
  float *narrow;
  /* Sets of planes, with rest as plane FF__PLANES. A taken plane without bins was refused. */
  uint64_t taken, open, missing;
  uint64_t plain; /* every plane is refused */
  uint64_t take; /* the CPU's function in Go, of this struct and a plane */
} ff__sum;

#define FF__DIGIT_MASK (((int64_t)1 << FF__DIGIT_BITS) - 1)

FF_FN bool ff__has(uint64_t planes, int plane) { return planes >> plane & 1; }
FF_FN bool ff__exceeds(int64_t x, int bits) { return ((uint64_t)x + (1ULL << bits)) >> (bits + 1) != 0; }
FF_FN int ff__unit_exponent(int plane) { return plane * FF__DIGIT_BITS + FF__LOWEST_BIT; }

/* A finite term is significand * 2^(place + FF__LOWEST_BIT), with its sign. */
typedef struct { uint64_t significand; int place; bool negative, finite; } ff__term;

FF_FN ff__term ff__term_of(uint64_t bits) {
  int exponent = (int)(bits >> 52 & 0x7FF);
  ff__term t = {(bits & ((1ULL << 52) - 1)) | (uint64_t)(exponent != 0) << 52,
                (exponent ? exponent : 1) - 1075 - FF__LOWEST_BIT, bits >> 63 != 0, exponent != 0x7FF};
  return t;
}

FF_FN int ff__lowest_plane(ff__term t) { return t.place / FF__DIGIT_BITS; }
FF_FN int ff__highest_plane(ff__term t) { return (t.place + 52) / FF__DIGIT_BITS; }

FF_FN int64_t ff__digit(ff__term t, int plane) {
  int shift = t.place - plane * FF__DIGIT_BITS;
  if (shift >= FF__DIGIT_BITS || shift < -52) return 0;
  int64_t digit = (int64_t)((shift >= 0 ? t.significand << shift : t.significand >> -shift) & FF__DIGIT_MASK);
  return t.negative ? -digit : digit;
}
