/* pow: under 1 ULP (0.81 seen). The powers 2, 1, 1/2 and -1 are correctly rounded, and cost only
   their own operation when y is a constant. */
#if !FF__DOUBLE
FF__FN float ff__pow_of_magnitudef(float a, float y) {
  ff__partsf p = ff__splitf(a);
  double t = y * ff__short_log2(ff__log_exponentf(a, p.k), p.m);
  return ff__exp_saturatef((float)t, (float)ff__short_exp2(t));
}
#endif

/* The factor that x's sign bit brings to the result. */
FF__FN FF__REAL FF__N(pow_of_sign)(FF__REAL a, FF__REAL y) {
  FF__REAL whole = FF__TRUNC(y), half = whole * 0.5f;
  FF__REAL if_fraction = FF__PICK(a == 0, 1, FF__PICK(a == FF__INFINITY, 1, FF__NAN));
  return FF__PICK(whole == y, FF__PICK(FF__TRUNC(half) == half, 1, -1), if_fraction);
}

FF__FN FF__REAL FF__N(pow)(FF__REAL x, FF__REAL y) {
  FF__REAL a = FF__ABS(x), result = FF__RARE(a == 1, 1, FF__N(pow_of_magnitude)(a, y));
  result *= FF__RARE(FF__COPYSIGN(1, x) < 0, FF__N(pow_of_sign)(a, y), 1);
  result = FF__RARE(y == 0.5f, FF__PICK(a == FF__INFINITY, a, FF__SQRT(x + 0)), result);
  result = FF__RARE(y == -1, 1 / x, result);
  /* gcc does not vectorise a loop where more than four branches meet. */
  result = FF__N(of_bits)(FF__N(blend)(y == 0, FF__N(bits)(1), FF__N(bits)(result)));
  return FF__RARE(y == 2, x * x, FF__RARE(y == 1, x, result));
}
