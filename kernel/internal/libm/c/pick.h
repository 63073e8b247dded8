/* Selects. gcc makes a branch of ?:, and then cannot vectorise a loop that has both the branch and
   an inner loop. It makes a blend of this form of mask. */
#if FF_GPU || defined __clang__
FF__FN FF__BITS FF__N(pick_bits)(FF__BOOL first, FF__BITS a, FF__BITS b) { return first ? a : b; }
FF__FN FF__REAL FF__N(pick)(FF__BOOL first, FF__REAL a, FF__REAL b) { return first ? a : b; }
#else
FF__FN FF__BITS FF__N(pick_bits)(FF__BOOL first, FF__BITS a, FF__BITS b) { return b ^ ((a ^ b) & -(FF__BITS)first); }
FF__FN FF__REAL FF__N(pick)(FF__BOOL first, FF__REAL a, FF__REAL b) {
  return FF__N(of_bits)(FF__N(pick_bits)(first, FF__N(bits)(a), FF__N(bits)(b)));
}
#endif
#define FF__PICK FF__N(pick)
