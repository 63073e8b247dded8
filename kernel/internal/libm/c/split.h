/* A positive number as 2^k m, with m from sqrt(1/2) up to sqrt(2). Both are finite for any input. */
typedef struct { FF__REAL k, m; } FF__N(parts);

/* The exponent field may have wrapped below zero by FF__SIZE. */
FF__FN FF__N(parts) FF__N(split_bits)(FF__BITS bits) {
  const FF__BITS lowest = FF__N(bits)(FF__SQRT_HALF), offset = FF__BIAS + FF__SIZE;
  FF__BITS shifted = bits + ((offset << FF__FRACTION) - lowest);
  FF__N(parts) parts = {
    FF__N(of_bits)(shifted >> FF__FRACTION | FF__N(bits)(FF__ROUNDER)) - (FF__ROUNDER + offset),
    FF__N(of_bits)((shifted & FF__FRACTION_MASK) + lowest),
  };
  return parts;
}

FF__FN FF__N(parts) FF__N(split)(FF__REAL x) {
  /* A subnormal's fraction, put under a leading one that is then subtracted, comes out normalised.
     Multiplying would do the same, but slowly on some CPUs. */
  FF__REAL scaled = FF__N(of_bits)(FF__N(bits)(x) | FF__N(bits)(1)) - 1;
  FF__BITS normalised = FF__N(bits)(scaled) - ((FF__BITS)(FF__BIAS - 1) << FF__FRACTION);
  return FF__N(split_bits)(FF__RARE_BITS(x < FF__BY_WIDTH(0x1p-1022, 0x1p-126f), normalised, FF__N(bits)(x)));
}
