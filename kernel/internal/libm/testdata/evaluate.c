/* Evaluates the functions listed in EACH. It reads requests until its input ends: a function's number,
   a count, and so many first and then second arguments. It writes so many results. All are doubles. */
#include <stdio.h>
#include <stdlib.h>

#define LOOP(name, T, R, call) \
  static void loop_##name(size_t n, const double *xs, const double *ys, double *out) { \
    T *restrict a = malloc(n * sizeof *a), *restrict b = malloc(n * sizeof *b); \
    R *restrict results = malloc(n * sizeof *results); \
    for (size_t i = 0; i < n; i++) a[i] = xs[i], b[i] = ys[i]; \
    for (size_t i = 0; i < n; i++) { \
      T x = a[i], y __attribute__((unused)) = b[i]; \
      results[i] = call; \
    } \
    for (size_t i = 0; i < n; i++) out[i] = results[i]; \
    free(a), free(b), free(results); \
  }
EACH(LOOP)

#define ENTRY(name, T, R, call) loop_##name,
static void (*const loops[])(size_t, const double *, const double *, double *) = {EACH(ENTRY)};

int main(void) {
  for (double request[2]; fread(request, sizeof request, 1, stdin) == 1;) {
    size_t n = request[1];
    double *values = malloc(3 * n * sizeof *values);
    if (fread(values, sizeof *values, 2 * n, stdin) != 2 * n) return 1;
    loops[(int)request[0]](n, values, values + n, values + 2 * n);
    fwrite(values + 2 * n, sizeof *values, n, stdout);
    free(values);
  }
  return 0;
}
