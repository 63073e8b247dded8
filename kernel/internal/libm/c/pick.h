/* Selects. gcc makes a branch of ?:, and does not vectorise a loop that has both a branch and an inner
   loop. It makes a blend of this form of mask, but in scalar code moves it to integer registers. */
#if FF_GPU || defined __clang__
FF__FN FF__BITS FF__N(blend)(FF__BOOL first, FF__BITS a, FF__BITS b) { return first ? a : b; }
#else
FF__FN FF__BITS FF__N(blend)(FF__BOOL first, FF__BITS a, FF__BITS b) { return b ^ ((a ^ b) & -(FF__BITS)first); }
#endif

#if FF_GPU || defined __clang__ || FF__BRANCHES == 2
FF__FN FF__BITS FF__N(pick_bits)(FF__BOOL first, FF__BITS a, FF__BITS b) { return first ? a : b; }
FF__FN FF__REAL FF__N(pick)(FF__BOOL first, FF__REAL a, FF__REAL b) { return first ? a : b; }
#else
FF__FN FF__BITS FF__N(pick_bits)(FF__BOOL first, FF__BITS a, FF__BITS b) { return FF__N(blend)(first, a, b); }
FF__FN FF__REAL FF__N(pick)(FF__BOOL first, FF__REAL a, FF__REAL b) {
  return FF__N(of_bits)(FF__N(blend)(first, FF__N(bits)(a), FF__N(bits)(b)));
}
#endif
#define FF__PICK FF__N(pick)

/* Selects whose first choice is so rare that scalar code should branch around it. */
#if FF_GPU
#define FF__RARE(first, a, b) ((first) ? (a) : (b))
#define FF__RARE_BITS FF__RARE
#elif defined __clang__ || FF__BRANCHES == 2
#define FF__RARE(first, a, b) (__builtin_expect(first, 0) ? (a) : (b))
#define FF__RARE_BITS FF__RARE
#else
#define FF__RARE FF__N(pick)
#define FF__RARE_BITS FF__N(pick_bits)
#endif
