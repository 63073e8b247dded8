/* Answers the requests of evaluate.c with MPFR. For each point it writes three doubles: the correctly
   rounded result, the size of a ULP at the true one, and how many ULP the true one lies above the other. */
#include <math.h>
#include <mpfr.h>
#include <stdio.h>
#include <stdlib.h>

#define UNARY(name, f) static void true_##name(mpfr_t z, mpfr_t x, mpfr_t y) { mpfr_##f(z, x, MPFR_RNDN); }
#define BINARY(name, f) static void true_##name(mpfr_t z, mpfr_t x, mpfr_t y) { mpfr_##f(z, x, y, MPFR_RNDN); }
#define SAME(name) UNARY(name, name)
SAME(exp) SAME(exp2) SAME(expm1) SAME(log) SAME(log2) SAME(log10) SAME(log1p) SAME(sin) SAME(cos) SAME(tan)
SAME(asin) SAME(acos) SAME(atan) SAME(sinh) SAME(cosh) SAME(tanh) SAME(erf) SAME(erfc) SAME(cbrt)
UNARY(round, rint_round)
BINARY(pow, pow) BINARY(atan2, atan2) BINARY(hypot, hypot) BINARY(fmin, min) BINARY(fmax, max)

static void as_integer(mpfr_t z) {
  double whole = mpfr_get_d(z, MPFR_RNDN);
  mpfr_set_d(z, fabs(whole) < 0x1p63 ? whole + 0 : -0x1p63, MPFR_RNDN);
}
static void true_lround(mpfr_t z, mpfr_t x, mpfr_t y) { mpfr_round(z, x), as_integer(z); }
static void true_lrint(mpfr_t z, mpfr_t x, mpfr_t y) { mpfr_rint(z, x, MPFR_RNDN), as_integer(z); }
#define true_llround true_lround
#define true_llrint true_lrint

static void normal(mpfr_t z, mpfr_t u1, mpfr_t u2, int (*wave)(mpfr_t, const mpfr_t, mpfr_rnd_t)) {
  mpfr_const_pi(z, MPFR_RNDN), mpfr_mul(z, z, u2, MPFR_RNDN), mpfr_mul_si(z, z, 2, MPFR_RNDN), wave(z, z, MPFR_RNDN);
  mpfr_log(u1, u1, MPFR_RNDN), mpfr_mul_si(u1, u1, -2, MPFR_RNDN), mpfr_sqrt(u1, u1, MPFR_RNDN);
  mpfr_mul(z, z, u1, MPFR_RNDN);
}
static void true_normal0(mpfr_t z, mpfr_t x, mpfr_t y) { normal(z, x, y, mpfr_cos); }
static void true_normal1(mpfr_t z, mpfr_t x, mpfr_t y) { normal(z, x, y, mpfr_sin); }

#define ENTRY(family, T) {true_##family, sizeof(T) == sizeof(float)},
static const struct { void (*f)(mpfr_t, mpfr_t, mpfr_t); int single; } functions[] = {EACH_FAMILY(ENTRY)};

int main(void) {
  mpfr_t x, y, z;
  mpfr_inits2(127, x, y, z, (mpfr_ptr)0);
  for (double request[2]; fread(request, sizeof request, 1, stdin) == 1;) {
    size_t n = request[1];
    int number = request[0], single = functions[number].single;
    double *values = malloc(2 * n * sizeof *values);
    if (fread(values, sizeof *values, 2 * n, stdin) != 2 * n) return 1;
    for (size_t i = 0; i < n; i++) {
      mpfr_set_d(x, values[i], MPFR_RNDN), mpfr_set_d(y, values[n + i], MPFR_RNDN);
      functions[number].f(z, x, y);
      double answer[3] = {single ? mpfr_get_flt(z, MPFR_RNDN) : mpfr_get_d(z, MPFR_RNDN), 0, 0};
      if (mpfr_regular_p(z) && isfinite(answer[0])) {
        int last = single ? fmax(mpfr_get_exp(z) - 24, -149) : fmax(mpfr_get_exp(z) - 53, -1074);
        mpfr_sub_d(z, z, answer[0], MPFR_RNDN), mpfr_div_2si(z, z, last, MPFR_RNDN);
        answer[1] = ldexp(1, last), answer[2] = mpfr_get_d(z, MPFR_RNDN);
      }
      fwrite(answer, sizeof answer, 1, stdout);
    }
    free(values);
  }
  return 0;
}
