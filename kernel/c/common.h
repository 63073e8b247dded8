/* The part of the kernel library that is the same on every device. A kernel may define names that
   start with ff_, so a new name here starts with ff__ or FF__, which C++ reserves. */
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

FF_INTEGER_COMBINE(int32, int32_t)
FF_INTEGER_COMBINE(uint32, uint32_t)
FF_INTEGER_COMBINE(int64, int64_t)
FF_INTEGER_COMBINE(uint64, uint64_t)
FF_FLOAT_COMBINE(float32, float)
FF_FLOAT_COMBINE(float64, double)

/* Processors differ in the sign and payload of the NaNs that they make. Outputs hold only these. */
#define FF__NAN_double 0x7FF8000000000000ULL
#define FF__NAN_float 0x7FC00000U

/* Random numbers are Philox4x32-10. The counter is the block number and the item's index, and the
   key is the seed. A block gives two draws; a uniform takes one, and a pair of normals two. */
#define FF__PHILOX_M0 0xD2511F53U
#define FF__PHILOX_M1 0xCD9E8D57U
#define FF__PHILOX_W0 0x9E3779B9U
#define FF__PHILOX_W1 0xBB67AE85U
/* A uniform is 52 bits in [1, 2), less 1 - 2^-53, which is exact. */
#define FF__ONE_BITS 0x3FF0000000000000ULL
#define FF__BELOW_ONE (1 - DBL_EPSILON / 2)
