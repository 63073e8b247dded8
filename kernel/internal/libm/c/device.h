/* What the math library needs from each compiler.

   Results have the same bits everywhere because they come only from integer operations and from
   IEEE's +, -, *, /, sqrt and fma. Callers' loops vectorise because there are no tables, no inner
   loops, and in each function only types of one width, powf and lroundf's kind apart.

   Each file states its bound, and the worst error seen: over every float where there is one argument,
   and otherwise over a million points. */
#ifndef FF__BRANCHES /* see Source in libm.go */
#define FF__BRANCHES 1
#endif

#if FF_GPU
#define FF__FN static __device__ __forceinline__
#define FF__BOOL bool
#define FF__FMA FF__BY_WIDTH(__fma_rn, __fmaf_rn)
#define FF__SQRT FF__BY_WIDTH(__dsqrt_rn, __fsqrt_rn)
#define FF__ABS FF__BY_WIDTH(::fabs, ::fabsf)
#define FF__COPYSIGN(size, sign) FF__BY_WIDTH(::copysign, ::copysignf)((FF__REAL)(size), sign)
#define FF__TRUNC FF__BY_WIDTH(::trunc, ::truncf)
#define FF__RINT FF__BY_WIDTH(::rint, ::rintf)
FF__FN uint64_t ff__bits(double x) { return __double_as_longlong(x); }
FF__FN uint32_t ff__bitsf(float x) { return __float_as_uint(x); }
FF__FN double ff__of_bits(uint64_t bits) { return __longlong_as_double(bits); }
FF__FN float ff__of_bitsf(uint32_t bits) { return __uint_as_float(bits); }
#else
#define FF__FN static inline __attribute__((always_inline, unused))
#define FF__BOOL _Bool
#define FF__FMA FF__BY_WIDTH(__builtin_fma, __builtin_fmaf)
#define FF__SQRT FF__BY_WIDTH(__builtin_sqrt, __builtin_sqrtf)
#define FF__ABS FF__BY_WIDTH(__builtin_fabs, __builtin_fabsf)
#define FF__COPYSIGN FF__BY_WIDTH(__builtin_copysign, __builtin_copysignf)
#define FF__TRUNC FF__BY_WIDTH(__builtin_trunc, __builtin_truncf)
#define FF__RINT FF__BY_WIDTH(__builtin_rint, __builtin_rintf)
FF__FN uint64_t ff__bits(double x) { return (union { double from; uint64_t to; }){x}.to; }
FF__FN uint32_t ff__bitsf(float x) { return (union { float from; uint32_t to; }){x}.to; }
FF__FN double ff__of_bits(uint64_t bits) { return (union { uint64_t from; double to; }){bits}.to; }
FF__FN float ff__of_bitsf(uint32_t bits) { return (union { uint32_t from; float to; }){bits}.to; }
#endif
