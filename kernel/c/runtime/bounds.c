/* What the compiler's instrumentation calls in a kernel that is debugged. */

__thread const ff__fence *ff__fences;

static void check(void *from, const void *address, uintptr_t bytes) {
  uintptr_t at = (uintptr_t)address;
  for (const ff__fence *f = ff__fences; bytes && f && f->outer_to; f++)
    if (f->outer_from <= at && at < f->outer_to && (at < f->from || at > f->to || bytes > f->to - at))
      ff__trap.report(from, (void *)(at < f->from || at > f->to ? at : f->to), "");
}

#define CHECK(address, bytes) check(__builtin_return_address(0), address, bytes)
#define ACCESS(n) \
  void __asan_load##n##_noabort(void *address) { CHECK(address, n); } \
  void __asan_store##n##_noabort(void *address) { CHECK(address, n); }
ACCESS(1) ACCESS(2) ACCESS(4) ACCESS(8) ACCESS(16)
void __asan_loadN_noabort(void *address, long bytes) { CHECK(address, bytes); }
void __asan_storeN_noabort(void *address, long bytes) { CHECK(address, bytes); }
void __asan_handle_no_return(void) {}

void __ubsan_handle_out_of_bounds_abort(void *array, void *index) {
  ff__trap.report(__builtin_return_address(0), 0, "index %ld is outside its array", (long)(int)(intptr_t)index);
}

/* A byte at a time, through volatile, or the compiler would make these call themselves. */
static void *move(volatile char *to, const char *from, size_t n) {
  for (size_t i = 0; i < n; i++) {
    size_t at = to < from ? i : n - 1 - i;
    to[at] = from[at];
  }
  return (void *)to;
}

#define REPLACE(name, parameters) \
  void *ff__own_##name parameters __asm__(#name); \
  void *ff__own_##name parameters
REPLACE(memcpy, (void *to, const void *from, size_t n)) { return CHECK(to, n), CHECK(from, n), move(to, from, n); }
REPLACE(memmove, (void *to, const void *from, size_t n)) { return CHECK(to, n), CHECK(from, n), move(to, from, n); }
REPLACE(memset, (void *to, int value, size_t n)) {
  CHECK(to, n);
  while (n) ((volatile char *)to)[--n] = value;
  return to;
}
