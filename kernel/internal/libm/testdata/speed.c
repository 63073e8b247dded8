/* Times the system's function and ours, as SPEED(argument type, result type, theirs, ours) gives them, over
   the points on its input. It prints nanoseconds a call: for independent calls, theirs, ours in vector
   code and ours in scalar code; then for calls that each wait for the last, theirs and ours. */
#include <math.h>
#include <stdio.h>
#include <time.h>

enum { POINTS = 2048, TRIALS = 200 };
static double input[2][POINTS];
static volatile double zero;

/* The empty asm keeps a loop scalar. */
#define LOOP(name, T, call, before, after) \
  static __attribute__((noinline)) void name(void) { \
    T last __attribute__((unused)) = 0, nothing __attribute__((unused)) = zero; \
    for (int i = 0; i < POINTS; i++) { \
      T x = xs[i], y __attribute__((unused)) = ys[i]; \
      before; \
      results[i] = call; \
      after; \
    } \
  }
#define SPEED(T, R, theirs, ours) \
  T xs[POINTS], ys[POINTS]; \
  R results[POINTS]; \
  LOOP(their_calls, T, theirs, , __asm__ volatile("")) \
  LOOP(our_vector, T, ours, , ) \
  LOOP(our_scalar, T, ours, , __asm__ volatile("")) \
  LOOP(their_chain, T, theirs, x += last * nothing, last = results[i]) \
  LOOP(our_chain, T, ours, x += last * nothing, last = results[i])

static inline double normals(double u1, double u2) {
  double radius = sqrt(-2 * log(u1)), angle = 6.283185307179586 * u2;
  return radius * cos(angle) + radius * sin(angle);
}
FF__FN double ff__normals(double u1, double u2) { return ff__normal0(u1, u2) + ff__normal1(u1, u2); }

SUBJECT

static double now(void) {
  struct timespec t;
  timespec_get(&t, TIME_UTC);
  return t.tv_sec % 1000 * 1e9 + t.tv_nsec;
}

int main(void) {
  if (fread(input, sizeof input, 1, stdin) != 1) return 1;
  for (int i = 0; i < POINTS; i++) xs[i] = input[0][i], ys[i] = input[1][i];
  void (*loops[])(void) = {their_calls, our_vector, our_scalar, their_chain, our_chain};
  for (int i = 0; i < 5; i++) {
    double best = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
      double start = now();
      loops[i]();
      double took = now() - start;
      if (took > 0 && took < best) best = took;
    }
    printf("%g ", best / POINTS);
  }
  return 0;
}
