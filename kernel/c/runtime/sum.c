/* Adds logged terms to the planes of a sum. Terms go in runs: into one bin, into consecutive bins,
   or scattered. A run is cut into digits in vectors, a plane at a time from the top. */
enum { SAME, CONSECUTIVE, SCATTERED };
enum { SHORTEST_RUN = 16, LONGEST_RUN = 512, SCATTERED_RUN = 128 };

static inline uint64_t bits_of(double x) { return (union { double from; uint64_t to; }){x}.to; }

/* Returns null if the plane is refused. */
static inline int64_t *digits_of(ff__sum *sum, int plane) {
  if (!ff__has(sum->taken, plane)) ff__trap.call_go(sum, plane, sum->take);
  return sum->digits[plane];
}

#define ADD_ROUNDED(to) \
  if (pattern == CONSECUTIVE) for (int64_t i = 0, first = bins[0]; i < n; i++) to[first + i] += x[i]; \
  else for (int64_t i = 0; i < n; i++) to[bins[i]] += x[i];

static void add_rounded(ff__sum *sum, const int64_t *bins, const double *restrict x, int64_t n, int pattern) {
  if (!ff__has(sum->taken, FF__PLANES)) ff__trap.call_go(sum, FF__PLANES, sum->take);
  double *rest = sum->rest, total;
  float *narrow = sum->narrow;
  if (pattern == SAME) {
    double parts[8] = {0};
    int64_t i = 0;
    for (; i + 8 <= n; i += 8)
      for (int j = 0; j < 8; j++) parts[j] += x[i + j];
    for (total = 0; i < n; i++) total += x[i];
    for (int j = 0; j < 8; j++) total += parts[j];
    x = &total, n = 1;
  }
  if (narrow) {
    ADD_ROUNDED(narrow)
  } else if (rest) { /* without it, Go has an error to report */
    ADD_ROUNDED(rest)
  }
}

/* Adds to one digit, and carries until it is small again. */
static void add_digit(ff__sum *sum, int plane, int64_t bin, int64_t digit) {
  for (;; plane++) {
    int64_t *digits = digits_of(sum, plane);
    if (!digits) {
      double x = __builtin_ldexp((double)digit, ff__unit_exponent(plane));
      add_rounded(sum, &bin, &x, 1, SCATTERED);
      return;
    }
    digits[bin] += digit;
    if (!ff__exceeds(digits[bin], FF__CARRY_BIT) || plane == FF__PLANES - 1) return;
    digit = digits[bin] >> FF__DIGIT_BITS;
    digits[bin] &= FF__DIGIT_MASK;
  }
}

/* Takes any terms, however far apart. */
static void add_singly(ff__sum *sum, const int64_t *bins, const double *x, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    ff__term t = ff__term_of(bits_of(x[i]));
    if (!t.finite) add_rounded(sum, bins + i, x + i, 1, SCATTERED);
    else if (t.significand)
      for (int plane = ff__highest_plane(t); plane >= ff__lowest_plane(t); plane--) {
        int64_t digit = ff__digit(t, plane);
        if (digit) add_digit(sum, plane, bins[i], digit);
      }
  }
}

/* The plane of the largest term's leading bit. */
static int top_plane(const double *x, int64_t n) {
  int32_t largest = 0;
  for (int64_t i = 0; i < n; i++) {
    int32_t high = (int32_t)(bits_of(x[i]) >> 32 & INT32_MAX);
    largest = high > largest ? high : largest;
  }
  return ff__highest_plane(ff__term_of((uint64_t)largest << 32));
}

/* The last bit of magic is a plane's unit, so adding it rounds a term to that plane, and leaves the
   digit in the low bits. What is rounded off stays in *x, exactly. */
static inline int64_t cut_digit(double *x, double magic, uint64_t *left) {
  double rounded = *x + magic;
  *x -= rounded - magic;
  *left |= bits_of(*x);
  return (int64_t)(bits_of(rounded) - bits_of(magic));
}

/* Moves the terms' digits of one plane into it, and reports whether anything is left of them. */
static bool add_plane(ff__sum *sum, int plane, const int64_t *bins, double *restrict x, int64_t n, int pattern) {
  double magic = ff_double((uint64_t)(ff__unit_exponent(plane) + 52 + 1023) << 52 | 1ULL << 51);
  int64_t *digits = sum->digits[plane];
  uint64_t left = 0, spread = 0;
  if (pattern == SAME) {
    int64_t total = 0;
    for (int64_t i = 0; i < n; i++) total += cut_digit(x + i, magic, &left);
    add_digit(sum, plane, bins[0], total);
  } else if (pattern == CONSECUTIVE) {
    int64_t *run = digits + bins[0];
    for (int64_t i = 0; i < n; i++) spread |= (uint64_t)(run[i] += cut_digit(x + i, magic, &left)) + (1ULL << FF__CARRY_BIT);
  } else {
    int64_t cut[SCATTERED_RUN];
    for (int64_t i = 0; i < n; i++) cut[i] = cut_digit(x + i, magic, &left);
    for (int64_t i = 0; i < n; i++) spread |= (uint64_t)(digits[bins[i]] += cut[i]) + (1ULL << FF__CARRY_BIT);
  }
  /* Carrying every digit that is well on its way keeps this loop rare. */
  for (int64_t i = 0; spread >> (FF__CARRY_BIT + 1) && i < n; i++)
    if (ff__exceeds(digits[bins[i]], FF__DIGIT_BITS + 1)) {
      int64_t carry = digits[bins[i]] >> FF__DIGIT_BITS;
      digits[bins[i]] &= FF__DIGIT_MASK;
      add_digit(sum, plane + 1, bins[i], carry);
    }
  return left << 1 != 0;
}

static void add_run(ff__sum *sum, const int64_t *bins, double *x, int64_t n, int pattern) {
  /* Outside these planes, magic would overflow or the terms be subnormal. */
  enum { LOWEST = 3, HIGHEST = FF__PLANES - 4 };
  if (sum->plain) {
    add_rounded(sum, bins, x, n, pattern);
    return;
  }
  /* After so many planes, it is quicker to take what is left term by term. */
  int passes = pattern == SCATTERED ? 4 : 12;
  for (int plane = top_plane(x, n); plane >= LOWEST && plane <= HIGHEST && passes--;) {
    if (!digits_of(sum, plane)) break;
    if (!add_plane(sum, plane, bins, x, n, pattern)) return;
    /* A new plane is made only for terms that reach it. */
    if (!sum->digits[--plane]) plane = top_plane(x, n);
  }
  add_singly(sum, bins, x, n);
}

/* Counts the leading bins that are step apart, for a step of 0 or 1. */
static inline int64_t run_length(const int64_t *bins, int64_t n, int64_t step) {
  int64_t length = 0, differ = 0, first = bins[0];
  /* Most runs fill the log. */
  for (int64_t i = 0, bin = first; i < n; i++, bin += step) differ |= bins[i] ^ bin;
  if (!differ) return n;
  while (bins[length] == first + length * step) length++;
  return length;
}

void ff__add_terms(ff__sum *sum, int64_t *bins, double *values, int64_t n, bool gaps) {
  if (gaps) {
    int64_t kept = 0;
    for (int64_t i = 0; i < n; i++) {
      int64_t bin = bins[i];
      bins[kept] = bin, values[kept] = values[i];
      kept += bin >= 0;
    }
    n = kept;
  }
  for (int64_t length; n > 0; bins += length, values += length, n -= length) {
    int pattern = SCATTERED;
    length = 0;
    if (n >= SHORTEST_RUN) {
      int64_t step = bins[1] - bins[0];
      if ((uint64_t)step <= 1 && bins[SHORTEST_RUN - 1] == bins[0] + step * (SHORTEST_RUN - 1)) {
        pattern = step ? CONSECUTIVE : SAME;
        length = run_length(bins, n < LONGEST_RUN ? n : LONGEST_RUN, step);
      }
    }
    if (length < SHORTEST_RUN) pattern = SCATTERED, length = n < SCATTERED_RUN ? n : SCATTERED_RUN;
    add_run(sum, bins, values, length, pattern);
  }
}
