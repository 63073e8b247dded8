// Integer and bit instructions. A register's bits above its type's width are arbitrary, so every
// reader extends them.
#pragma once
#include <algorithm>

#include "ptx.h"

namespace standin::ptx {

inline uint64_t lowBits(unsigned n) { return n >= 64 ? ~uint64_t(0) : (uint64_t(1) << n) - 1; }

inline uint64_t extend(uint64_t bits, Type t) {
  int spare = (64 - t.bits) & 63;
  return t.kind == Type::Signed ? uint64_t(int64_t(bits << spare) >> spare) : bits << spare >> spare;
}

template <class T>
bool holds(Mode relation, T a, T b) {
  switch (relation) {
    case Mode::Eq: return a == b;
    case Mode::Ne: return a != b;
    case Mode::Lt: return a < b;
    case Mode::Le: return a <= b;
    case Mode::Gt: return a > b;
    case Mode::Ge: return a >= b;
    default: return relation == Mode::Num;
  }
}

inline __int128 widen(uint64_t bits, Type t) {
  return t.kind == Type::Signed ? __int128(int64_t(extend(bits, t))) : __int128(extend(bits, t));
}

inline uint64_t product(const Instruction &in, uint64_t a, uint64_t b) {
  if (in.mode != Mode::Hi) return extend(a, in.type) * extend(b, in.type);
  return static_cast<unsigned __int128>(widen(a, in.type)) * static_cast<unsigned __int128>(widen(b, in.type)) >> in.type.bits;
}

inline uint64_t addWithCarry(const Instruction &in, uint64_t a, uint64_t b, bool &carry) {
  bool subtract = in.op == Op::Sub;
  if (!in.carryIn && !in.carryOut) return subtract ? a - b : a + b;
  __int128 x = a & lowBits(in.type.bits), y = __int128(b & lowBits(in.type.bits)) + (in.carryIn && carry);
  __int128 result = subtract ? x - y : x + y;
  if (in.carryOut) carry = result >> in.type.bits;
  return result;
}

inline uint64_t extractField(Type t, uint64_t a, unsigned start, unsigned length) {
  if (length == 0) return 0;
  if (start >= t.bits) return t.kind == Type::Signed ? int64_t(extend(a, t)) >> 63 : 0;
  return extend(a >> start, {t.kind, uint8_t(std::min(length, t.bits - start))});
}

inline uint64_t permuteBytes(uint64_t bytes, uint32_t selectors) {
  uint64_t result = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    uint8_t byte = bytes >> 8 * (selectors & 7);
    if (selectors & 8) byte = int8_t(byte) >> 7;
    result |= uint64_t(byte) << 8 * i;
  }
  return result;
}

inline uint64_t integerResult(const Instruction &in, uint64_t a, uint64_t b, uint64_t c, uint64_t d, bool &carry) {
  Type t = in.type;
  auto joined = [&] { return b << 32 | uint32_t(a); };
  auto funnel = [&] { return in.mode == Mode::Clamp ? std::min(uint32_t(c), 32u) : uint32_t(c) & 31; };
  switch (in.op) {
    case Op::Add: case Op::Sub: return addWithCarry(in, a, b, carry);
    case Op::Mul: return product(in, a, b);
    case Op::Mad: return addWithCarry(in, product(in, a, b), c, carry);
    case Op::Div: return extend(b, t) ? widen(a, t) / widen(b, t) : -1;
    case Op::Rem: return extend(b, t) ? widen(a, t) % widen(b, t) : -1;
    case Op::Min: return widen(a, t) < widen(b, t) ? a : b;
    case Op::Max: return widen(a, t) > widen(b, t) ? a : b;
    case Op::Abs: return widen(a, t) < 0 ? -a : a;
    case Op::Neg: return -a;
    case Op::Not: return ~a;
    case Op::CNot: return !extend(a, t);
    case Op::Lop3: {
      uint64_t result = 0;
      for (int row = 0; row < 8; row++)
        if (d >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
      return result;
    }
    case Op::Shl: return uint32_t(b) < t.bits ? a << uint32_t(b) : 0;
    case Op::Shr: return widen(a, t) >> std::min(uint32_t(b), 64u);
    case Op::FunnelLeft: return joined() << funnel() >> 32;
    case Op::FunnelRight: return joined() >> funnel();
    case Op::Popc: return __builtin_popcountll(extend(a, t));
    case Op::Clz: return extend(a, t) ? __builtin_clzll(extend(a, t)) - (64 - t.bits) : t.bits;
    case Op::Brev: {
      uint64_t result = 0;
      for (int i = 0; i < t.bits; i++) result = result << 1 | (a >> i & 1);
      return result;
    }
    case Op::Bfind: {
      uint64_t magnitude = widen(a, t) < 0 ? ~extend(a, t) : extend(a, t);
      if (!magnitude) return -1;
      int top = 63 - __builtin_clzll(magnitude);
      return in.mode == Mode::ShiftAmount ? t.bits - 1 - top : top;
    }
    case Op::Bfe: return extractField(t, a, uint8_t(b), uint8_t(c));
    case Op::Bfi: {
      if (uint8_t(c) >= t.bits) return b;
      uint64_t field = lowBits(uint8_t(d)) << uint8_t(c);
      return (b & ~field) | (a << uint8_t(c) & field);
    }
    case Op::Prmt: return permuteBytes(joined(), c);
    default: throw Error{CUDA_ERROR_ILLEGAL_INSTRUCTION, "the operation has no integer form"};
  }
}

}  // namespace standin::ptx
