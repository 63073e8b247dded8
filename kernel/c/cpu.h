/* What a kernel sees on the CPU. */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define FF_GPU 0
#define FF_FN static inline

/* As on a GPU, abs keeps its argument's type, where C's would cut it to an int, and these tests
   give 0 or 1, where C's give any true value. */
#define abs(x) _Generic((x), float: fabsf, double: fabs, long: labs, long long: llabs, default: abs)(x)
#undef isinf
#define isinf(x) (__builtin_isinf(x) != 0)
#undef signbit
#define signbit(x) (__builtin_signbit(x) != 0)

FF_FN double ff_double(uint64_t bits) { return (union { uint64_t from; double to; }){bits}.to; }
FF_FN float ff_float(uint64_t bits) { return (union { uint32_t from; float to; }){(uint32_t)bits}.to; }
