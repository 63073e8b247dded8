/* fmin and fmax. A NaN loses to a number. C leaves the order of zeros open: here -0 is below +0. */
FF__FN FF__REAL FF__N(fmin)(FF__REAL x, FF__REAL y) {
  FF__BITS least = FF__N(bits)(FF__PICK(y == y, FF__PICK(x < y, x, y), x));
  return FF__N(of_bits)(least | FF__N(pick_bits)(x == y, FF__N(bits)(x), 0));
}

FF__FN FF__REAL FF__N(fmax)(FF__REAL x, FF__REAL y) {
  FF__BITS most = FF__N(bits)(FF__PICK(y == y, FF__PICK(x > y, x, y), x));
  return FF__N(of_bits)(most & FF__N(pick_bits)(x == y, FF__N(bits)(x), ~(FF__BITS)0));
}
