// Floating-point instructions and conversions, on register bits.
#pragma once
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstring>

#include "ptx_integer.h"

namespace standin::ptx {

template <class To, class From>
To bitCast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Switches the host's rounding for a scope. What must happen inside it goes through volatiles.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding r) : directed(r != Rounding::Nearest) {
    if (directed) fesetround(r == Rounding::Zero ? FE_TOWARDZERO : r == Rounding::Down ? FE_DOWNWARD : FE_UPWARD);
  }
  ~RoundingScope() {
    if (directed) fesetround(FE_TONEAREST);
  }

 private:
  bool directed;
};

inline long double roundToIntegral(long double x, Rounding r) {
  return r == Rounding::Nearest ? rintl(x) : r == Rounding::Zero ? truncl(x) : r == Rounding::Down ? floorl(x) : ceill(x);
}

// The layout of float16 or bfloat16.
struct Half {
  int fraction, bias;
  explicit Half(Type t) : fraction(t.kind == Type::BFloat ? 7 : 10), bias(t.kind == Type::BFloat ? 127 : 15) {}
  uint32_t infinity() const { return (2 * bias + 1) << fraction; }

  double decode(uint64_t bits) const {
    uint32_t magnitude = bits & 0x7fff, exponent = std::max(magnitude >> fraction, 1u);
    double x = magnitude > infinity()    ? NAN
               : magnitude == infinity() ? INFINITY
                                         : ldexp(magnitude - ((exponent - 1) << fraction), int(exponent) - bias - fraction);
    return bits & 0x8000 ? -x : x;
  }

  uint64_t encode(long double x, Rounding r) const {
    if (std::isnan(x)) return 0x7fff;
    uint32_t sign = std::signbit(x) ? 0x8000 : 0;
    if (std::isinf(x)) return sign | infinity();
    int exponent = std::max(ilogbl(x), 1 - bias);
    uint64_t steps = fabsl(roundToIntegral(ldexpl(x, fraction - exponent), r));
    bool awayFromZero = r == Rounding::Nearest || r == (sign ? Rounding::Down : Rounding::Up);
    return sign | std::min<uint64_t>((uint64_t(exponent + bias - 1) << fraction) + steps, infinity() - !awayFromZero);
  }
};

inline uint32_t flushSubnormal(uint32_t bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

inline double decodeFloat(uint64_t bits, Type t, bool flush) {
  if (t.bits == 64) return bitCast<double>(bits);
  if (t.bits == 32) return bitCast<float>(flush ? flushSubnormal(bits) : uint32_t(bits));
  return Half(t).decode(bits);
}

// Single precision has one NaN as a result; double precision keeps payloads.
inline uint64_t encodeSingle(float x, bool flush) {
  uint32_t bits = std::isnan(x) ? 0x7fffffff : bitCast<uint32_t>(x);
  return flush ? flushSubnormal(bits) : bits;
}

template <class F>
F saturated(F x) {
  return x > 0 ? std::min<F>(x, 1) : 0;
}

template <class F>
F evaluate(const Instruction &in, volatile F a, volatile F b, volatile F c) {
  RoundingScope scope(in.rounding);
  volatile F r;
  switch (in.op) {
    case Op::Add: r = a + b; break;
    case Op::Sub: r = a - b; break;
    case Op::Mul: r = a * b; break;
    case Op::Mad: r = std::fma(a, b, c); break;
    case Op::Div: r = a / b; break;
    case Op::Min: r = a == b ? (std::signbit(a) ? a : b) : std::isnan(a) || b < a ? b : a; break;
    case Op::Max: r = a == b ? (std::signbit(a) ? b : a) : std::isnan(a) || b > a ? b : a; break;
    case Op::Abs: r = std::fabs(a); break;
    case Op::Neg: r = -a; break;
    case Op::Sqrt: r = std::sqrt(a); break;
    case Op::Rsqrt: r = 1 / std::sqrt(double(a)); break;
    case Op::Rcp: r = 1 / a; break;
    case Op::Sin: r = std::sin(a); break;
    case Op::Cos: r = std::cos(a); break;
    case Op::Lg2: r = std::log2(a); break;
    case Op::Ex2: r = std::exp2(a); break;
    case Op::Tanh: r = std::tanh(a); break;
    case Op::CopySign: r = std::copysign(b, a); break;
    default: throw Error{CUDA_ERROR_ILLEGAL_INSTRUCTION, "the operation has no floating-point form"};
  }
  return in.saturate ? saturated<F>(r) : r;
}

inline uint64_t floatResult(const Instruction &in, uint64_t a, uint64_t b, uint64_t c) {
  if (in.type.bits == 64) return bitCast<uint64_t>(evaluate<double>(in, bitCast<double>(a), bitCast<double>(b), bitCast<double>(c)));
  if (in.type.bits == 32) {
    auto single = [&](uint32_t bits) { return bitCast<float>(in.flush ? flushSubnormal(bits) : bits); };
    return encodeSingle(evaluate<float>(in, single(a), single(b), single(c)), in.flush);
  }
  Half h(in.type);
  return h.encode(evaluate<double>(in, h.decode(a), h.decode(b), h.decode(c)), in.rounding);
}

inline bool testFloat(const Instruction &in, uint64_t bits) {
  int kind = in.type.bits == 64 ? std::fpclassify(bitCast<double>(bits)) : std::fpclassify(bitCast<float>(uint32_t(bits)));
  switch (in.mode) {
    case Mode::Finite: return kind != FP_INFINITE && kind != FP_NAN;
    case Mode::Infinite: return kind == FP_INFINITE;
    case Mode::Number: return kind != FP_NAN;
    case Mode::NotANumber: return kind == FP_NAN;
    case Mode::Normal: return kind == FP_NORMAL || kind == FP_ZERO;
    default: return kind == FP_SUBNORMAL;
  }
}

inline bool compare(const Instruction &in, Type t, uint64_t a, uint64_t b) {
  if (t.kind == Type::Signed) return holds(in.mode, int64_t(extend(a, t)), int64_t(extend(b, t)));
  if (t.kind == Type::Unsigned) return holds(in.mode, extend(a, t), extend(b, t));
  double x = decodeFloat(a, t, in.flush), y = decodeFloat(b, t, in.flush);
  if (std::isunordered(x, y)) return in.unordered || in.mode == Mode::Nan;
  return holds(in.mode, x, y);
}

inline uint64_t convert(const Instruction &in, uint64_t bits) {
  Type to = in.type, from = in.source;
  if (!to.floating() && !from.floating() && !in.saturate) return extend(extend(bits, from), to);

  // A long double holds every source exactly, so the result is rounded once.
  long double x = from.floating()             ? static_cast<long double>(decodeFloat(bits, from, in.flush))
                  : from.kind == Type::Signed ? static_cast<long double>(int64_t(extend(bits, from)))
                                              : static_cast<long double>(extend(bits, from));
  if (in.integral) x = roundToIntegral(x, in.rounding);
  if (!to.floating()) {
    if (std::isnan(x)) return from.bits == 64 || to.bits == 64 ? uint64_t(1) << (to.bits - 1) : 0;
    uint64_t largest = lowBits(to.bits - (to.kind == Type::Signed));
    if (x >= largest) return largest;
    if (to.kind == Type::Unsigned) return x < 0 ? 0 : uint64_t(x);
    return x < int64_t(~largest) ? ~largest : uint64_t(int64_t(x));
  }
  if (in.saturate) x = saturated(x);
  if (to.bits == 16) return Half(to).encode(x, in.rounding);
  RoundingScope scope(in.rounding);
  volatile long double exact = x;
  if (to.bits == 32) {
    volatile float rounded = exact;
    return encodeSingle(rounded, in.flush);
  }
  volatile double rounded = exact;
  return bitCast<uint64_t, double>(rounded);
}

}  // namespace standin::ptx
