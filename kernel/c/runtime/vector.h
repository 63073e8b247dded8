/* The widest vectors that the processor has. */
#if defined __AVX512F__ || defined FF__TEST_WIDEST
#define WIDTH 8
#elif defined __AVX2__
#define WIDTH 4
#else
#define WIDTH 1
#endif

typedef uint64_t words __attribute__((vector_size(8 * WIDTH)));
typedef double reals __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));
