/* On a GPU the user's source goes in a namespace inside this one. Its names there hide these and
   CUDA's, such as max and double3. The math functions are C's: one of each, on doubles. Among CUDA's
   overloads sqrt(2) would be ambiguous, and exp of a float would overflow where the CPU's does not. */
namespace ff__cuda {
#define FF_TO(T, f) FF_FN T f(double x) { return ::f(x); }
#define FF_1(f) FF_TO(double, f)
#define FF_WITH(T, f) FF_FN double f(double x, T y) { return ::f(x, y); }
#define FF_2(f) FF_WITH(double, f)
FF_1(acos) FF_1(acosh) FF_1(asin) FF_1(asinh) FF_1(atan) FF_1(atanh) FF_1(cbrt) FF_1(ceil) FF_1(cos)
FF_1(cosh) FF_1(erf) FF_1(erfc) FF_1(exp) FF_1(exp2) FF_1(expm1) FF_1(fabs) FF_1(floor) FF_1(lgamma)
FF_1(log) FF_1(log10) FF_1(log1p) FF_1(log2) FF_1(logb) FF_1(nearbyint) FF_1(rint) FF_1(round)
FF_1(sin) FF_1(sinh) FF_1(sqrt) FF_1(tan) FF_1(tanh) FF_1(tgamma) FF_1(trunc)
FF_TO(int, ilogb) FF_TO(long, lrint) FF_TO(long, lround) FF_TO(long long, llrint) FF_TO(long long, llround)
FF_2(atan2) FF_2(copysign) FF_2(fdim) FF_2(fmax) FF_2(fmin) FF_2(fmod) FF_2(hypot) FF_2(nextafter)
FF_2(remainder)
FF_WITH(int, ldexp) FF_WITH(int, scalbn) FF_WITH(int *, frexp) FF_WITH(double *, modf)
FF_FN double remquo(double x, double y, int *quotient) { return ::remquo(x, y, quotient); }
FF_FN double fma(double x, double y, double z) { return ::fma(x, y, z); }
/* A square is a product on the CPU too. */
FF_FN double pow(double x, double y) { return y == 2 ? x * x : ::pow(x, y); }
}
