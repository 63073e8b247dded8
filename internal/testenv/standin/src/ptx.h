// The PTX interpreter, as the driver sees it.
#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "standin.h"

namespace standin {

// Thrown to refuse a call or to fault a GPU.
struct Error {
  CUresult code;
  std::string why;
};

// What fresh memory holds: far from zero as a float or an integer, and wild as an index.
constexpr uint8_t garbage = 0xcd;

namespace ptx {

struct Region {
  uint64_t base = 0, size = 0;
  uint8_t *bytes = nullptr;
};

// Global memory.
struct Memory {
  virtual Region allocate(size_t size) = 0;
  virtual Region find(uint64_t address) = 0;  // empty if nothing is there
};

enum class Op : uint8_t {
  Nop, Move, Pack, Unpack, Select, Convert, IsSpace, Load, Store, Atomic, Compare, Set,
  Branch, BranchIndexed, Call, Return, Exit, Trap, AssertFail,
  Add, Sub, Mul, Mad, Div, Rem, Min, Max, Abs, Neg,
  And, Or, Xor, Not, CNot, Lop3, Shl, Shr, FunnelLeft, FunnelRight, Popc, Clz, Brev, Bfind, Bfe, Bfi, Prmt,
  Sqrt, Rsqrt, Rcp, Sin, Cos, Lg2, Ex2, Tanh, CopySign, TestP,
  Barrier, WarpBarrier, Shuffle, Vote, Match, ActiveMask,
  // The commonest cases of the above, with no modifier left to look at.
  AddInteger, SubInteger, MulLow, MadLow, AddDouble, SubDouble, MulDouble, FmaDouble,
};

// The variant of an operation that a modifier picks.
enum class Mode : uint8_t {
  None, Lo, Hi, Wide, Eq, Ne, Lt, Le, Gt, Ge, Num, Nan, Add, Min, Max, Inc, Dec, And, Or, Xor, Exch, Cas, Popc,
  Up, Down, Bfly, Idx, All, Any, Uni, Ballot, Clamp, Wrap, ShiftAmount,
  Finite, Infinite, Number, NotANumber, Normal, Subnormal,
};

enum class Space : uint8_t { Generic, Global, Shared, Local };
enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

struct Type {
  enum Kind : uint8_t { Unsigned, Signed, Float, BFloat } kind = Unsigned;
  uint8_t bits = 0;  // 1 for a predicate
  bool floating() const { return kind >= Float; }
};

// Registers that every frame starts with.
enum Register : uint32_t {
  Zero, Sink, FrameBase, DynamicShared, TidX, TidY, TidZ, NTidX, NTidY, NTidZ, CtaX, CtaY, CtaZ, NCtaX, NCtaY, NCtaZ,
  LaneId, WarpId, MaskEq, MaskLt, MaskLe, MaskGt, MaskGe, FirstFreeRegister,
};

// Every operand is a register plus a constant. That covers immediates and symbols (the zero
// register), addresses, and negated predicates (plus one, as only the lowest bit counts).
struct Operand {
  uint32_t reg = Zero;
  uint64_t constant = 0;
};

// Shared and local addresses are offsets, which become generic by adding a window. Parameters live
// in local memory, except that all threads read a kernel's from one block at kernelParameters.
constexpr uint64_t sharedWindow = uint64_t(0xa1) << 56, localWindow = uint64_t(0xa2) << 56;
constexpr uint64_t kernelParameters = 1 << 30;

struct Slot {
  uint32_t offset, size;
};

struct Function;

struct Call {
  const Function *callee;
  std::vector<Slot> results, arguments;
};

struct Instruction {
  Op op = Op::Nop;
  Mode mode = Mode::None, combine = Mode::None;  // combine joins a comparison with a predicate
  Type type, source;
  Space space = Space::Generic;
  Rounding rounding = Rounding::Nearest;
  bool integral = false, flush = false, saturate = false, unordered = false, carryIn = false, carryOut = false;
  uint8_t count = 1;         // of vector elements
  uint32_t second = Sink;    // the result after a '|'
  uint32_t target = 0;       // index of an instruction, a call or a branch table
  uint32_t line = 0;
  Operand guard{Zero, 1};
  Operand operands[5];       // results first, as written; a store's or reduction's address comes first
};

struct Function {
  std::string name;
  bool kernel = false, defined = false;
  std::vector<Slot> parameters, results;
  uint32_t parameterBytes = 0, frameBytes = 0, sharedBytes = 0, registers = FirstFreeRegister, maxThreads = 1024;
  std::vector<Instruction> code;
  std::vector<Call> calls;
  std::vector<std::vector<uint32_t>> branchTables;
};

struct Module {
  std::map<std::string, Function> functions;
  std::map<std::string, Region> variables;
};

struct Launch {
  const Function *kernel;
  uint32_t grid[3], block[3], dynamicShared;
  std::vector<uint8_t> arguments;
};

std::shared_ptr<Module> parse(const char *text, Memory &);
void run(const Launch &, Memory &);

}  // namespace ptx
}  // namespace standin
