// One CUDA thread, which runs until it ends or must wait for others.
#pragma once
#include "ptx_float.h"

namespace standin::ptx {

// What the threads of the running block can address.
struct BlockMemory {
  Memory &global;
  std::vector<uint8_t> arguments, shared;
  Region recent[8];
  unsigned oldest = 0;

  Region globalAt(uint64_t address) {
    for (const Region &r : recent)
      if (address - r.base < r.size) return r;
    return recent[oldest++ % std::size(recent)] = global.find(address);
  }
};

class Thread {
 public:
  enum State { Ready, InWarpOperation, AtBarrier, Exited } state = Exited;

  // Returns the registers, for the caller to fill in the special ones.
  uint64_t *start(const Function &kernel) {
    frames.clear();
    push(kernel, 0, 0);
    state = Ready;
    return regs;
  }

  // The instruction that the thread is waiting in, or that faulted.
  const Instruction &waitingIn() const { return next[-1]; }
  const Function &function() const { return *frames.back().function; }
  uint64_t value(int operand) const { return read(waitingIn().operands[operand]); }
  uint64_t special(Register r) const { return regs[r]; }

  void resume() { state = Ready; }
  void resume(uint64_t result, bool second = false) {
    regs[waitingIn().operands[0].reg] = result;
    regs[waitingIn().second] = second;
    state = Ready;
  }

  // Gives up its turn after so many branches, so that a spinning thread lets the others run.
  // Returns how many it took.
  uint32_t run(BlockMemory &memory, uint32_t branchLimit) {
    uint32_t branches = 0;
    while (state == Ready && branches < branchLimit) {
      const Instruction &in = *next++;
      if (!(read(in.guard) & 1)) continue;
      const Operand *o = in.operands;
      uint64_t &result = regs[o[0].reg];
      switch (in.op) {
        case Op::Nop: break;
        case Op::Move: result = read(o[1]); break;
        case Op::AddInteger: result = read(o[1]) + read(o[2]); break;
        case Op::SubInteger: result = read(o[1]) - read(o[2]); break;
        case Op::MulLow: result = extend(read(o[1]), in.type) * extend(read(o[2]), in.type); break;
        case Op::MadLow: result = extend(read(o[1]), in.type) * extend(read(o[2]), in.type) + read(o[3]); break;
        case Op::AddDouble: result = bitCast<uint64_t>(real(o[1]) + real(o[2])); break;
        case Op::SubDouble: result = bitCast<uint64_t>(real(o[1]) - real(o[2])); break;
        case Op::MulDouble: result = bitCast<uint64_t>(real(o[1]) * real(o[2])); break;
        case Op::FmaDouble: result = bitCast<uint64_t>(std::fma(real(o[1]), real(o[2]), real(o[3]))); break;
        case Op::And: result = read(o[1]) & read(o[2]); break;
        case Op::Or: result = read(o[1]) | read(o[2]); break;
        case Op::Xor: result = read(o[1]) ^ read(o[2]); break;
        case Op::Select: result = read(read(o[3]) & 1 ? o[1] : o[2]); break;
        case Op::Convert: result = convert(in, read(o[1])); break;
        case Op::TestP: result = testFloat(in, read(o[1])); break;
        case Op::IsSpace: result = spaceOf(read(o[1])) == in.space; break;
        case Op::Pack: result = pack(in); break;
        case Op::Unpack: unpack(in); break;
        case Op::Load: load(in, memory); break;
        case Op::Store: store(in, memory); break;
        case Op::Atomic: result = atomic(in, memory); break;
        case Op::Compare: {
          bool truth = compare(in, in.type, read(o[1]), read(o[2])), other = read(o[3]) & 1;
          result = combine(in.combine, truth, other);
          regs[in.second] = combine(in.combine, !truth, other);
          break;
        }
        case Op::Set: {
          bool truth = combine(in.combine, compare(in, in.source, read(o[1]), read(o[2])), read(o[3]) & 1);
          result = !truth ? 0 : !in.type.floating() ? ~uint64_t(0) : in.type.bits == 16 ? 0x3c00 : 0x3f800000;
          break;
        }
        case Op::Branch: next = &function().code[in.target], branches++; break;
        case Op::BranchIndexed: branchIndexed(in), branches++; break;
        case Op::Call: call(function().calls[in.target]); break;
        case Op::Return: leave(); break;
        case Op::Exit: state = Exited; break;
        case Op::Trap: throw Error{CUDA_ERROR_LAUNCH_FAILED, "trap"};
        case Op::AssertFail: throw Error{CUDA_ERROR_ASSERT, "assertion failed"};
        case Op::Barrier: state = AtBarrier; break;
        case Op::WarpBarrier: case Op::Shuffle: case Op::Vote: case Op::Match: case Op::ActiveMask:
          state = InWarpOperation;
          break;
        default:
          result = in.type.floating() ? floatResult(in, read(o[1]), read(o[2]), read(o[3]))
                                      : integerResult(in, read(o[1]), read(o[2]), read(o[3]), read(o[4]), carry);
      }
    }
    return branches;
  }

 private:
  static constexpr size_t deepestCall = 256;

  struct Frame {
    const Function *function;
    size_t firstRegister, base;
    const Instruction *returnTo;
  };
  std::vector<Frame> frames;
  std::vector<uint64_t> registers;
  std::vector<uint8_t> local;
  uint64_t *regs = nullptr;
  const Instruction *next = nullptr;
  bool carry = false;

  uint64_t read(const Operand &o) const { return regs[o.reg] + o.constant; }
  double real(const Operand &o) const { return bitCast<double>(read(o)); }

  static bool combine(Mode how, bool a, bool b) {
    return how == Mode::None ? a : how == Mode::And ? a && b : how == Mode::Or ? a || b : a != b;
  }

  uint64_t pack(const Instruction &in) const {
    unsigned width = in.type.bits / in.count;
    uint64_t packed = 0;
    for (unsigned i = 0; i < in.count; i++) packed |= (read(in.operands[1 + i]) & lowBits(width)) << i * width;
    return packed;
  }

  void unpack(const Instruction &in) {
    uint64_t packed = read(in.operands[in.count]);
    for (unsigned i = 0; i < in.count; i++) regs[in.operands[i].reg] = packed >> i * (in.type.bits / in.count);
  }

  void branchIndexed(const Instruction &in) {
    auto &table = function().branchTables[in.target];
    uint32_t index = read(in.operands[0]);
    if (index >= table.size()) throw Error{CUDA_ERROR_ILLEGAL_INSTRUCTION, "branch index out of range"};
    next = &function().code[table[index]];
  }

  void push(const Function &f, size_t firstRegister, size_t base) {
    if (frames.size() == deepestCall) throw Error{CUDA_ERROR_HARDWARE_STACK_ERROR, "calls nest too deeply"};
    frames.push_back({&f, firstRegister, base, next});
    if (registers.size() < firstRegister + f.registers) registers.resize(firstRegister + f.registers);
    local.resize(base);
    local.resize(base + f.frameBytes, garbage);
    regs = &registers[firstRegister];
    if (firstRegister) std::copy_n(registers.begin(), FirstFreeRegister, regs);
    regs[FrameBase] = base;
    next = f.code.data();
  }

  void call(const Call &c) {
    Frame caller = frames.back();
    size_t base = (local.size() + 63) / 64 * 64;
    push(*c.callee, caller.firstRegister + caller.function->registers, base);
    for (size_t i = 0; i < c.arguments.size(); i++)
      memcpy(&local[base + c.callee->parameters[i].offset], &local[caller.base + c.arguments[i].offset], c.arguments[i].size);
  }

  void leave() {
    if (frames.size() == 1) {
      state = Exited;
      return;
    }
    Frame callee = frames.back();
    frames.pop_back();
    const Frame &caller = frames.back();
    next = callee.returnTo;
    regs = &registers[caller.firstRegister];
    const Call &c = caller.function->calls[waitingIn().target];
    for (size_t i = 0; i < c.results.size(); i++)
      memcpy(&local[caller.base + c.results[i].offset], &local[callee.base + c.callee->results[i].offset], c.results[i].size);
    local.resize(caller.base + caller.function->frameBytes);
  }

  static Space spaceOf(uint64_t generic) {
    uint64_t window = generic >> 56 << 56;
    return window == sharedWindow ? Space::Shared : window == localWindow ? Space::Local : Space::Global;
  }

  [[noreturn]] static void badAccess(CUresult code, const char *kind, Space space, uint64_t address, size_t size) {
    const char *names[] = {"generic", "global", "shared", "local"};
    char text[96];
    snprintf(text, sizeof text, "%s access of %zu bytes at %s address %#llx", kind, size, names[int(space)],
             static_cast<unsigned long long>(address));
    throw Error{code, text};
  }

  uint8_t *access(const Instruction &in, const Operand &operand, BlockMemory &memory) {
    uint64_t address = read(operand);
    size_t size = in.type.bits / 8 * in.count;
    Space space = in.space;
    if (space == Space::Shared) address = uint32_t(address);
    if (space == Space::Generic && (space = spaceOf(address)) != Space::Global) address &= lowBits(56);
    Region r = space == Space::Global       ? memory.globalAt(address)
               : space == Space::Shared     ? Region{0, memory.shared.size(), memory.shared.data()}
               : address < kernelParameters ? Region{0, local.size(), local.data()}
                                            : Region{kernelParameters, memory.arguments.size(), memory.arguments.data()};
    uint64_t offset = address - r.base;
    if (offset >= r.size || size > r.size - offset) badAccess(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-range", space, address, size);
    if (address & (size - 1)) badAccess(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned", space, address, size);
    return r.bytes + offset;
  }

  static uint64_t get(const uint8_t *p, Type t) {
    uint64_t bits = 0;
    if (t.bits == 64) memcpy(&bits, p, 8);
    else if (t.bits == 32) memcpy(&bits, p, 4);
    else bits = t.bits == 16 ? p[0] | p[1] << 8 : p[0];
    return extend(bits, t);
  }

  static void put(uint8_t *p, Type t, uint64_t bits) { memcpy(p, &bits, t.bits / 8); }

  void load(const Instruction &in, BlockMemory &memory) {
    const uint8_t *p = access(in, in.operands[in.count], memory);
    for (unsigned i = 0; i < in.count; i++, p += in.type.bits / 8) regs[in.operands[i].reg] = get(p, in.type);
  }

  void store(const Instruction &in, BlockMemory &memory) {
    uint8_t *p = access(in, in.operands[0], memory);
    for (unsigned i = 0; i < in.count; i++, p += in.type.bits / 8) put(p, in.type, read(in.operands[1 + i]));
  }

  uint64_t atomic(const Instruction &in, BlockMemory &memory) {
    uint8_t *p = access(in, in.operands[1], memory);
    Type t = in.type;
    uint64_t old = get(p, t), b = extend(read(in.operands[2]), t), updated;
    switch (in.mode) {
      case Mode::Add: {
        // In global memory, the single-precision atomic flushes subnormals to zero.
        Instruction add;
        add.op = Op::Add;
        add.type = t;
        add.flush = t.bits == 32 && (in.space == Space::Generic ? spaceOf(read(in.operands[1])) : in.space) == Space::Global;
        updated = t.floating() ? floatResult(add, old, b, 0) : old + b;
        break;
      }
      case Mode::Min: updated = widen(b, t) < widen(old, t) ? b : old; break;
      case Mode::Max: updated = widen(b, t) > widen(old, t) ? b : old; break;
      case Mode::Inc: updated = old >= b ? 0 : old + 1; break;
      case Mode::Dec: updated = old == 0 || old > b ? b : old - 1; break;
      case Mode::And: updated = old & b; break;
      case Mode::Or: updated = old | b; break;
      case Mode::Xor: updated = old ^ b; break;
      case Mode::Exch: updated = b; break;
      case Mode::Cas: updated = old == b ? read(in.operands[3]) : old; break;
      default: throw Error{CUDA_ERROR_ILLEGAL_INSTRUCTION, "unknown atomic operation"};
    }
    put(p, t, updated);
    return old;
  }
};

}  // namespace standin::ptx
