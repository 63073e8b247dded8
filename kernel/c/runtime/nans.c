/* NaNs are rare, so the first loop only reads. */
#define UNIFY_NANS(T, Mask) \
  void ff__unify_nans_##T(T *values, int64_t n) { \
    Mask found = 0; \
    for (int64_t i = 0; i < n; i++) found |= -(Mask)(values[i] != values[i]); \
    for (int64_t i = 0; found && i < n; i++) \
      if (values[i] != values[i]) values[i] = ff_##T(FF__NAN_##T); \
  }
UNIFY_NANS(double, int64_t)
UNIFY_NANS(float, int32_t)
