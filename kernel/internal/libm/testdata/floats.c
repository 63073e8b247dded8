/* Compares each function of a float with its twin for doubles, at every STEP-th float. It prints the worst
   error in ULP, and where it is. */
#include <math.h>
#include <stdio.h>

enum { BLOCK = 1024 };
static float xs[BLOCK], errors[BLOCK];

static inline float ulps(float got, double want) {
  double binade = ff__of_bits(ff__bits(want) & ff__bits(INFINITY)), ulp = ff__fmax(binade, 0x1p-126) * 0x1p-23;
  float nearest = want, error = fabs(got - want) / ulp;
  float if_unlike = want != want ? (got != got ? 0 : INFINITY) : (error == error ? error : INFINITY);
  return got == nearest && fabsf(got) == INFINITY ? 0 : if_unlike;
}

#define SWEEP(family, T) \
  __attribute__((noinline)) void sweep_##family(void) { \
    float worst = 0, at = 0; \
    for (uint64_t start = 0; start < (uint64_t)1 << 32; start += (uint64_t)BLOCK * STEP) { \
      for (int i = 0; i < BLOCK; i++) xs[i] = ff__of_bitsf((uint32_t)start + i * STEP); \
      for (int i = 0; i < BLOCK; i++) errors[i] = ulps(ff__##family##f(xs[i]), ff__##family(xs[i])); \
      for (int i = 0; i < BLOCK; i++) \
        if (errors[i] > worst) worst = errors[i], at = xs[i]; \
    } \
    printf("%.9g %a\n", worst, at); \
  }
EACH_FAMILY(SWEEP)

#define CALL(family, T) sweep_##family();
int main(void) {
  EACH_FAMILY(CALL)
  return 0;
}
