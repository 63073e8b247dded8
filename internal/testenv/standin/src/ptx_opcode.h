// Decodes an opcode and its modifiers, such as "cvt.rzi.s32.f64".
#pragma once
#include <set>

#include "ptx.h"

namespace standin::ptx {

inline bool decodeType(const std::string &name, Type &type) {
  static const std::map<std::string, Type> types = {
      {"pred", {Type::Unsigned, 1}}, {"b8", {Type::Unsigned, 8}},   {"b16", {Type::Unsigned, 16}},
      {"b32", {Type::Unsigned, 32}}, {"b64", {Type::Unsigned, 64}}, {"u8", {Type::Unsigned, 8}},
      {"u16", {Type::Unsigned, 16}}, {"u32", {Type::Unsigned, 32}}, {"u64", {Type::Unsigned, 64}},
      {"s8", {Type::Signed, 8}},     {"s16", {Type::Signed, 16}},   {"s32", {Type::Signed, 32}},
      {"s64", {Type::Signed, 64}},   {"f16", {Type::Float, 16}},    {"f32", {Type::Float, 32}},
      {"f64", {Type::Float, 64}},    {"bf16", {Type::BFloat, 16}}};
  auto found = types.find(name);
  if (found != types.end()) type = found->second;
  return found != types.end();
}

inline bool decodeModifier(const std::string &word, Instruction &in) {
  static const std::map<std::string, Mode> modes = {
      {"lo", Mode::Lo}, {"hi", Mode::Hi}, {"wide", Mode::Wide}, {"eq", Mode::Eq}, {"ne", Mode::Ne}, {"lt", Mode::Lt},
      {"le", Mode::Le}, {"gt", Mode::Gt}, {"ge", Mode::Ge}, {"num", Mode::Num}, {"nan", Mode::Nan}, {"add", Mode::Add},
      {"min", Mode::Min}, {"max", Mode::Max}, {"inc", Mode::Inc}, {"dec", Mode::Dec}, {"and", Mode::And},
      {"or", Mode::Or}, {"xor", Mode::Xor}, {"exch", Mode::Exch}, {"cas", Mode::Cas}, {"popc", Mode::Popc},
      {"up", Mode::Up}, {"down", Mode::Down}, {"bfly", Mode::Bfly}, {"idx", Mode::Idx}, {"all", Mode::All},
      {"any", Mode::Any}, {"uni", Mode::Uni}, {"ballot", Mode::Ballot}, {"clamp", Mode::Clamp}, {"wrap", Mode::Wrap},
      {"shiftamt", Mode::ShiftAmount}, {"finite", Mode::Finite}, {"infinite", Mode::Infinite}, {"number", Mode::Number},
      {"notanumber", Mode::NotANumber}, {"normal", Mode::Normal}, {"subnormal", Mode::Subnormal}};
  static const std::map<std::string, Mode> unsignedComparisons = {
      {"lo", Mode::Lt}, {"ls", Mode::Le}, {"hi", Mode::Gt}, {"hs", Mode::Ge}};
  static const std::map<std::string, Space> spaces = {
      {"global", Space::Global}, {"const", Space::Global}, {"shared", Space::Shared}, {"local", Space::Local}, {"param", Space::Local}};
  static const std::map<std::string, Rounding> roundings = {
      {"rn", Rounding::Nearest}, {"rz", Rounding::Zero}, {"rm", Rounding::Down}, {"rp", Rounding::Up}};
  // Cache hints, ordering and licences to be inexact change nothing where threads take turns.
  static const std::set<std::string> ignored = {
      "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1", "L2", "volatile", "weak", "relaxed", "acquire", "release",
      "acq_rel", "sc", "cta", "gpu", "gl", "sys", "sync", "aligned", "approx", "full", "noftz", "to", "red"};

  bool comparison = in.op == Op::Compare || in.op == Op::Set;
  std::string stem = word.substr(0, 2);
  if (decodeType(word, in.type.bits ? in.source : in.type) || ignored.count(word)) return true;
  if (comparison && unsignedComparisons.count(word)) in.mode = unsignedComparisons.at(word);
  else if (comparison && word == stem + "u" && modes.count(stem)) in.mode = modes.at(stem), in.unordered = true;
  else if (modes.count(word)) (in.mode == Mode::None ? in.mode : in.combine) = modes.at(word);
  else if (spaces.count(word)) in.space = spaces.at(word);
  else if (roundings.count(word)) in.rounding = roundings.at(word);
  else if (word == stem + "i" && roundings.count(stem)) in.rounding = roundings.at(stem), in.integral = true;
  else if (word == "v2" || word == "v4") in.count = word[1] - '0';
  else if (word == "ftz") in.flush = true;
  else if (word == "sat") in.saturate = true;
  else if (word == "cc") in.carryOut = true;
  else if (word == "warp" && in.op == Op::Barrier) in.op = Op::WarpBarrier;
  else if (word == "l" && in.op == Op::FunnelRight) in.op = Op::FunnelLeft;
  else return word == "r" && in.op == Op::FunnelRight;
  return true;
}

inline Op specialised(const Instruction &in) {
  bool plainInteger = !in.type.floating() && !in.carryIn && !in.carryOut && in.mode != Mode::Hi;
  bool plainDouble = in.type.floating() && in.type.bits == 64 && in.rounding == Rounding::Nearest;
  if (!plainInteger && !plainDouble) return in.op;
  switch (in.op) {
    case Op::Add: return plainInteger ? Op::AddInteger : Op::AddDouble;
    case Op::Sub: return plainInteger ? Op::SubInteger : Op::SubDouble;
    case Op::Mul: return plainInteger ? Op::MulLow : Op::MulDouble;
    case Op::Mad: return plainInteger ? Op::MadLow : Op::FmaDouble;
    default: return in.op;
  }
}

// Reports whether the interpreter knows the opcode and all its modifiers.
inline bool decodeOpcode(const std::string &opcode, Instruction &in) {
  static const std::map<std::string, Op> ops = {
      {"membar", Op::Nop}, {"fence", Op::Nop}, {"nanosleep", Op::Nop}, {"prefetch", Op::Nop}, {"mov", Op::Move},
      {"cvta", Op::Move}, {"selp", Op::Select}, {"cvt", Op::Convert}, {"isspacep", Op::IsSpace}, {"ld", Op::Load},
      {"ldu", Op::Load}, {"st", Op::Store}, {"atom", Op::Atomic}, {"red", Op::Atomic}, {"setp", Op::Compare},
      {"set", Op::Set}, {"bra", Op::Branch}, {"brx", Op::BranchIndexed}, {"call", Op::Call}, {"ret", Op::Return},
      {"exit", Op::Exit}, {"trap", Op::Trap}, {"add", Op::Add}, {"addc", Op::Add}, {"sub", Op::Sub}, {"subc", Op::Sub},
      {"mul", Op::Mul}, {"mad", Op::Mad}, {"madc", Op::Mad}, {"fma", Op::Mad}, {"div", Op::Div}, {"rem", Op::Rem},
      {"min", Op::Min}, {"max", Op::Max}, {"abs", Op::Abs}, {"neg", Op::Neg}, {"and", Op::And}, {"or", Op::Or},
      {"xor", Op::Xor}, {"not", Op::Not}, {"cnot", Op::CNot}, {"lop3", Op::Lop3}, {"shl", Op::Shl}, {"shr", Op::Shr},
      {"shf", Op::FunnelRight}, {"popc", Op::Popc}, {"clz", Op::Clz}, {"brev", Op::Brev}, {"bfind", Op::Bfind},
      {"bfe", Op::Bfe}, {"bfi", Op::Bfi}, {"prmt", Op::Prmt}, {"sqrt", Op::Sqrt}, {"rsqrt", Op::Rsqrt}, {"rcp", Op::Rcp},
      {"sin", Op::Sin}, {"cos", Op::Cos}, {"lg2", Op::Lg2}, {"ex2", Op::Ex2}, {"tanh", Op::Tanh},
      {"copysign", Op::CopySign}, {"testp", Op::TestP}, {"bar", Op::Barrier}, {"barrier", Op::Barrier},
      {"shfl", Op::Shuffle}, {"vote", Op::Vote}, {"match", Op::Match}, {"activemask", Op::ActiveMask}};

  size_t dot = opcode.find('.');
  std::string name = opcode.substr(0, dot);
  auto found = ops.find(name);
  if (found == ops.end()) return false;
  in.op = found->second;
  in.carryIn = name == "addc" || name == "subc" || name == "madc";
  while (dot != std::string::npos) {
    size_t start = dot + 1;
    dot = opcode.find('.', start);
    if (!decodeModifier(opcode.substr(start, dot - start), in)) return false;
  }
  bool integerSaturation = in.saturate && !in.type.floating() && in.op != Op::Convert;
  bool unsynchronised = (in.op == Op::Shuffle || in.op == Op::Vote) && opcode.find(".sync") == std::string::npos;
  in.op = specialised(in);
  return !integerSaturation && !unsynchronised;
}

}  // namespace standin::ptx
