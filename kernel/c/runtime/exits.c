/* In a kernel these end the item, and not the process. */
#define CRASH(...) ff__trap.report(__builtin_return_address(0), 0, __VA_ARGS__), __builtin_unreachable()
#define REPLACE(name, parameters) \
  void ff__own_##name parameters __asm__(#name); \
  void ff__own_##name parameters

REPLACE(exit, (int status)) { CRASH("it called exit(%d)", status); }
REPLACE(_exit, (int status)) { CRASH("it called _exit(%d)", status); }
REPLACE(_Exit, (int status)) { CRASH("it called _Exit(%d)", status); }
REPLACE(quick_exit, (int status)) { CRASH("it called quick_exit(%d)", status); }
REPLACE(abort, (void)) { CRASH("it called abort()"); }
REPLACE(__assert_fail, (const char *test, const char *file, unsigned line)) { CRASH("%s:%u: assert(%s) failed", file, line, test); }
