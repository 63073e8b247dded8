/* Evaluates the subjects. It reads requests until its input ends: a subject's number, a count, and so
   many first and then second arguments. It writes so many results. All are doubles. */
#include <stdio.h>
#include <stdlib.h>

/* A loop of fixed length has no scalar remainder. */
enum { BLOCK = 256 };
static double double_x[BLOCK], double_y[BLOCK], double_results[BLOCK];
static float float_x[BLOCK], float_y[BLOCK], float_results[BLOCK];
static int64_t integer_results[BLOCK];
#define BY_TYPE(T, for_double, for_float, for_integer) _Generic((T)0, double: for_double, float: for_float, default: for_integer)

#define LOOP(name, T, R, call) \
  static void loop_##name(void) { \
    for (int i = 0; i < BLOCK; i++) { \
      T x = T##_x[i], y __attribute__((unused)) = T##_y[i]; \
      BY_TYPE(R, double_results, float_results, integer_results)[i] = call; \
    } \
  }

static double double_result(int i) { return double_results[i]; }
static double float_result(int i) { return float_results[i]; }
static double integer_result(int i) { return integer_results[i]; }

#define DECLARE(name, T, R, call) static void loop_##name(void);
#define ENTRY(name, T, R, call) {loop_##name, BY_TYPE(R, double_result, float_result, integer_result)},
EACH(DECLARE)
static const struct { void (*loop)(void); double (*result)(int); } subjects[] = {EACH(ENTRY)};

int main(void) {
  for (double request[2]; fread(request, sizeof request, 1, stdin) == 1;) {
    size_t number = request[0], n = request[1];
    double *values = malloc(2 * n * sizeof *values);
    if (fread(values, sizeof *values, 2 * n, stdin) != 2 * n) return 1;
    for (size_t start = 0; start < n; start += BLOCK) {
      int count = n - start < BLOCK ? n - start : BLOCK;
      for (int i = 0; i < count; i++) float_x[i] = double_x[i] = values[start + i], float_y[i] = double_y[i] = values[n + start + i];
      subjects[number].loop();
      for (int i = 0; i < count; i++) values[start + i] = subjects[number].result(i);
    }
    fwrite(values, sizeof *values, n, stdout);
    free(values);
  }
  return 0;
}
