/* The part of the kernel library that is the same on every device. */
#ifndef M_PI
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#endif

#define FF_SUM 0
#define FF_MIN 1
#define FF_MAX 2

/* A failure is one word, so that the lowest index is a plain minimum: the item's place in the
   launch from bit 33 up, FF_BAD_BIN, and the code or the tally's number in the low 32 bits. */
#define FF_NO_FAILURE INT64_MAX
#define FF_BAD_BIN ((int64_t)1 << 32)

/* What changes while an item runs. ff_item points to it, so that copies of an item share it. */
typedef struct {
  uint64_t seed, index, draws, spare_bits;
  double spare_normal;
  int64_t normals, place, failure;
} ff_state;

FF_FN void ff_record_failure(ff_state *s, int64_t cause) {
  s->failure = s->failure == FF_NO_FAILURE ? s->place << 33 | cause : s->failure;
}

/* Philox4x32-10. The counter is the block number and the item's index; the key is the seed. */
FF_FN uint64_t ff_next_bits(ff_state *s) {
  uint64_t draw = s->draws++;
  if (draw & 1) return s->spare_bits;
  uint32_t c0 = (uint32_t)(draw >> 1), c1 = (uint32_t)(draw >> 33);
  uint32_t c2 = (uint32_t)s->index, c3 = (uint32_t)(s->index >> 32);
  uint32_t k0 = (uint32_t)s->seed, k1 = (uint32_t)(s->seed >> 32);
#if FF_GPU
#pragma unroll
#else
#pragma GCC unroll 10
#endif
  for (int r = 0; r < 10; r++) {
    uint64_t p0 = (uint64_t)c0 * 0xD2511F53U, p1 = (uint64_t)c2 * 0xCD9E8D57U;
    c0 = (uint32_t)(p1 >> 32) ^ c1 ^ k0;
    c1 = (uint32_t)p1;
    c2 = (uint32_t)(p0 >> 32) ^ c3 ^ k1;
    c3 = (uint32_t)p0;
    k0 += 0x9E3779B9U;
    k1 += 0xBB67AE85U;
  }
  s->spare_bits = (uint64_t)c3 << 32 | c2;
  return (uint64_t)c1 << 32 | c0;
}

/* The subtraction, of 1 - 2^-53 from a number in [1, 2), is exact on every device. */
FF_FN double ff_next_uniform(ff_state *s) {
  return ff_double(0x3FF0000000000000ULL | ff_next_bits(s) >> 12) - ff_double(0x3FEFFFFFFFFFFFFFULL);
}

FF_FN double ff_next_normal(ff_state *s) {
  if (s->normals++ & 1) return s->spare_normal;
  double radius = sqrt(-2 * log(ff_next_uniform(s)));
  double angle = 6.283185307179586476925 * ff_next_uniform(s);
  s->spare_normal = radius * sin(angle);
  return radius * cos(angle);
}

/* The rules are the collective reducer's: integer sums wrap, NaN wins, and -0 is below +0. */
#define FF_INTEGER_COMBINE(name, T) \
  FF_FN T ff_combine_##name(int op, T a, T b) { \
    if (op == FF_SUM) return (T)((uint64_t)a + (uint64_t)b); \
    return (op == FF_MIN ? b < a : b > a) ? b : a; \
  }
#define FF_FLOAT_COMBINE(name, T) \
  FF_FN T ff_combine_##name(int op, T a, T b) { \
    if (op == FF_SUM) return a + b; \
    if (a == b) return (signbit(b) != 0) == (op == FF_MIN) ? b : a; \
    return b != b || (op == FF_MIN ? b < a : b > a) ? b : a; \
  }

#if FF_GPU
#define FF_OVERLOAD(name, T) \
  FF_FN void ff_tally_any(ff_bins_##name t, int64_t bin, T value) { ff_tally_##name(t, bin, value); }
#else
#define FF_OVERLOAD(name, T)
#endif

#define FF_TALLY(name, T, COMBINE) \
  typedef struct { T *bins; int64_t len; int copies, op, number; ff_state *state; } ff_bins_##name; \
  COMBINE(name, T) \
  FF_ACCUMULATE(name, T) \
  FF_FN void ff_tally_##name(ff_bins_##name t, int64_t bin, T value) { \
    if ((uint64_t)bin < (uint64_t)t.len) ff_accumulate_##name(t.bins, t.copies, bin, t.op, value); \
    else ff_record_failure(t.state, FF_BAD_BIN | t.number); \
  } \
  FF_OVERLOAD(name, T)
FF_TALLY(int32, int32_t, FF_INTEGER_COMBINE)
FF_TALLY(uint32, uint32_t, FF_INTEGER_COMBINE)
FF_TALLY(int64, int64_t, FF_INTEGER_COMBINE)
FF_TALLY(uint64, uint64_t, FF_INTEGER_COMBINE)
FF_TALLY(float32, float, FF_FLOAT_COMBINE)
FF_TALLY(float64, double, FF_FLOAT_COMBINE)
