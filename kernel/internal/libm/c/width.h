/* This file and those after it are compiled twice: for double, then for float. FF__N(exp) names
   ff__exp, then ff__expf. Literals that suit both are written as floats or integers. */
#ifndef FF__DOUBLE
#define FF__DOUBLE 1
#define FF__BY_WIDTH(for_double, for_float) for_double
#else
#undef FF__DOUBLE
#undef FF__BY_WIDTH
#define FF__DOUBLE 0
#define FF__BY_WIDTH(for_double, for_float) for_float
#endif

#define FF__N(name) FF__BY_WIDTH(ff__##name, ff__##name##f)
#define FF__REAL FF__BY_WIDTH(double, float)
#define FF__BITS FF__BY_WIDTH(uint64_t, uint32_t)
#define FF__SIZE FF__BY_WIDTH(64, 32)
#define FF__FRACTION FF__BY_WIDTH(52, 23)
#define FF__BIAS FF__BY_WIDTH(1023, 127)
#define FF__SIGN ((FF__BITS)1 << (FF__SIZE - 1))
#define FF__FRACTION_MASK (((FF__BITS)1 << FF__FRACTION) - 1)
#define FF__INFINITY FF__N(of_bits)(FF__SIGN - 1 - FF__FRACTION_MASK)
#define FF__NAN FF__N(of_bits)(FF__SIGN - 1 - FF__FRACTION_MASK / 2)

/* Adding this rounds a number to an integer, and leaves that integer in the low bits of the sum.
   AVX2 has no other way between doubles and 64-bit integers. */
#define FF__ROUNDER FF__BY_WIDTH(0x1.8p52, 0x1.8p23f)

/* Below this, x^2 is lost beside x. */
#define FF__TINY FF__BY_WIDTH(0x1p-54, 0x1p-25f)

/* A number of more digits than one has room for: the sum of the two. */
typedef struct { FF__REAL hi, lo; } FF__N(pair);

/* The sum is exact if b is the smaller, or if a is a multiple of b's last digit. */
FF__FN FF__N(pair) FF__N(exact_sum)(FF__REAL a, FF__REAL b) {
  FF__N(pair) sum = {a + b, (a - (a + b)) + b};
  return sum;
}

/* The first fma is a product that no compiler can contract into a later sum. */
FF__FN FF__N(pair) FF__N(exact_product)(FF__REAL a, FF__REAL b) {
  FF__REAL hi = FF__FMA(a, b, 0);
  FF__N(pair) product = {hi, FF__FMA(a, b, -hi)};
  return product;
}

/* Divides with little more than one rounding. A lo need not be far below its hi. */
FF__FN FF__REAL FF__N(pair_quotient)(FF__N(pair) n, FF__N(pair) d) {
  FF__REAL inverse = 1 / (d.hi + d.lo), q = (n.hi + n.lo) * inverse;
  return FF__FMA(FF__FMA(-q, d.lo, FF__FMA(-q, d.hi, n.hi) + n.lo), inverse, q);
}

/* Returns 2^(k + offset), a normal number, given rounded = k + FF__ROUNDER. */
FF__FN FF__REAL FF__N(power_of_two)(FF__REAL rounded, int offset) {
  return FF__N(of_bits)((FF__N(bits)(rounded) + (FF__BITS)(FF__BIAS + offset)) << FF__FRACTION);
}

/* Negates x if the top bit of sign is set. */
FF__FN FF__REAL FF__N(flip)(FF__REAL x, FF__BITS sign) { return FF__N(of_bits)(FF__N(bits)(x) ^ (sign & FF__SIGN)); }
