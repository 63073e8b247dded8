// Runs a grid: one block at a time, whose threads take turns and meet in warp operations and barriers.
#include "ptx_thread.h"

namespace standin::ptx {
namespace {

constexpr uint32_t warpSize = 32, branchesPerTurn = 1 << 12;
constexpr uint64_t branchesPerBlock = 1 << 28;  // past this, a kernel is taken to be stuck

struct Warp {
  Thread *lanes;
  uint32_t size;

  template <class Predicate>
  uint32_t where(Predicate predicate) const {
    uint32_t mask = 0;
    for (uint32_t i = 0; i < size; i++) mask |= uint32_t(predicate(lanes[i], i)) << i;
    return mask;
  }

  static uint32_t memberMask(const Thread &t) {
    Op op = t.waitingIn().op;
    return t.value(op == Op::WarpBarrier ? 0 : op == Op::Shuffle ? 4 : 2);
  }

  // Returns the value that a lane receives, and whether its source was in range.
  std::pair<uint64_t, bool> shuffle(int lane, uint32_t members) const {
    const Thread &t = lanes[lane];
    int offset = t.value(2) & 31, clamp = t.value(3) & 31, segment = t.value(3) >> 8 & 31;
    int first = lane & segment, bound = first | (clamp & ~segment);
    Mode mode = t.waitingIn().mode;
    int source = mode == Mode::Up ? lane - offset : mode == Mode::Down ? lane + offset
                 : mode == Mode::Bfly ? lane ^ offset : first | (offset & ~segment);
    bool inRange = mode == Mode::Up ? source >= bound : source <= bound;
    if (!inRange) source = lane;
    return {members >> source & 1 ? lanes[source].value(1) : garbage * 0x01010101u, inRange};
  }

  std::pair<uint64_t, bool> outcome(int lane, uint32_t members) const {
    const Instruction &in = lanes[lane].waitingIn();
    if (in.op == Op::ActiveMask) return {members, false};
    if (in.op == Op::Shuffle) return shuffle(lane, members);
    uint64_t wanted = in.op == Op::Vote ? 1 : lanes[lane].value(1), significant = lowBits(in.op == Op::Vote ? 1 : in.type.bits);
    uint32_t agree = where([&](const Thread &t, int i) { return members >> i & 1 && !((t.value(1) ^ wanted) & significant); });
    bool all = agree == members;
    if (in.op == Op::Match) return {in.mode == Mode::Any || all ? agree : 0, all};
    return {in.mode == Mode::Ballot ? agree : in.mode == Mode::All ? all : in.mode == Mode::Any ? agree != 0 : all || !agree, false};
  }

  // Returns the lanes that complete a lane's operation with it, or none if some have yet to arrive.
  uint32_t partners(uint32_t lane) const {
    const Instruction &in = lanes[lane].waitingIn();
    if (in.op == Op::ActiveMask)
      return where([&](const Thread &t, int) { return t.state == Thread::InWarpOperation && &t.waitingIn() == &in; });
    uint32_t mask = memberMask(lanes[lane]);
    if (!(mask >> lane & 1))
      throw Error{CUDA_ERROR_ILLEGAL_INSTRUCTION, "PTX line " + std::to_string(in.line) + ": a thread is not in its own member mask"};
    uint32_t members = mask & where([](const Thread &t, int) { return t.state != Thread::Exited; });
    uint32_t arrived = mask & where([&](const Thread &t, int) {
      return t.state == Thread::InWarpOperation && t.waitingIn().op == in.op && t.waitingIn().mode == in.mode && memberMask(t) == mask;
    });
    return arrived == members ? members : 0;
  }

  void completeOperations() {
    for (uint32_t lane = 0; lane < size; lane++) {
      if (lanes[lane].state != Thread::InWarpOperation) continue;
      uint32_t members = partners(lane);
      bool silent = lanes[lane].waitingIn().op == Op::WarpBarrier;
      std::pair<uint64_t, bool> outcomes[warpSize];
      for (uint32_t i = 0; i < size; i++)
        if (members >> i & 1 && !silent) outcomes[i] = outcome(i, members);
      for (uint32_t i = 0; i < size; i++)
        if (members >> i & 1) silent ? lanes[i].resume() : lanes[i].resume(outcomes[i].first, outcomes[i].second);
    }
  }
};

class Block {
 public:
  Block(const Launch &launch, Memory &global)
      : launch(launch), memory{global, launch.arguments, {}, {}}, threads(launch.block[0] * launch.block[1] * launch.block[2]) {}

  void run(uint32_t x, uint32_t y, uint32_t z) {
    start(x, y, z);
    do {
      for (bool progress = true; progress;) {
        progress = false;
        for (size_t first = 0; first < threads.size(); first += warpSize)
          progress |= runWarp({&threads[first], uint32_t(std::min<size_t>(warpSize, threads.size() - first))});
      }
    } while (releaseBarrier());
  }

 private:
  const Launch &launch;
  BlockMemory memory;
  std::vector<Thread> threads;
  uint64_t branches = 0;

  void start(uint32_t x, uint32_t y, uint32_t z) {
    uint32_t staticShared = launch.kernel->sharedBytes, dynamicStart = (staticShared + 15) / 16 * 16;
    memory.shared.assign(launch.dynamicShared ? dynamicStart + launch.dynamicShared : staticShared, garbage);
    branches = 0;
    const uint32_t *block = launch.block;
    for (uint32_t i = 0; i < threads.size(); i++) {
      uint64_t *r = threads[i].start(*launch.kernel), self = uint64_t(1) << i % warpSize;
      r[DynamicShared] = dynamicStart;
      r[TidX] = i % block[0], r[TidY] = i / block[0] % block[1], r[TidZ] = i / block[0] / block[1];
      r[CtaX] = x, r[CtaY] = y, r[CtaZ] = z;
      std::copy_n(block, 3, r + NTidX);
      std::copy_n(launch.grid, 3, r + NCtaX);
      r[LaneId] = i % warpSize, r[WarpId] = i / warpSize;
      r[MaskEq] = self, r[MaskLt] = self - 1, r[MaskLe] = 2 * self - 1, r[MaskGt] = ~r[MaskLe], r[MaskGe] = ~r[MaskLt];
    }
  }

  // Gives each ready lane a turn, and reports whether any is ready for another.
  bool runWarp(Warp warp) {
    for (Thread *t = warp.lanes; t < warp.lanes + warp.size; t++) {
      try {
        branches += t->run(memory, branchesPerTurn);
        if (branches > branchesPerBlock) throw Error{CUDA_ERROR_LAUNCH_TIMEOUT, "the kernel does not end"};
      } catch (Error &error) {
        error.why = t->function().name + ", PTX line " + std::to_string(t->waitingIn().line) + ", block " +
                    std::to_string(t->special(CtaX)) + ", thread " + std::to_string(t - threads.data()) + ": " + error.why;
        throw;
      }
    }
    warp.completeOperations();
    return warp.where([](const Thread &t, int) { return t.state == Thread::Ready; });
  }

  // With no thread able to run, all that have not exited must be at one barrier. Reports whether any were.
  bool releaseBarrier() {
    auto number = [](const Thread &t) { return uint32_t(t.value(t.waitingIn().mode != Mode::None)); };
    const Thread *first = nullptr;
    uint32_t waiting = 0, votes = 0;
    for (const Thread &t : threads) {
      if (t.state == Thread::Exited) continue;
      if (!first) first = &t;
      if (t.state != Thread::AtBarrier || number(t) != number(*first))
        throw Error{CUDA_ERROR_LAUNCH_TIMEOUT,
                    t.function().name + ", PTX line " + std::to_string(t.waitingIn().line) + ": threads wait for each other forever"};
      waiting++;
      votes += t.value(2) & 1;
    }
    for (Thread &t : threads) {
      if (t.state == Thread::Exited) continue;
      Mode mode = t.waitingIn().mode;
      if (mode == Mode::None) t.resume();
      else t.resume(mode == Mode::Popc ? votes : mode == Mode::And ? votes == waiting : votes != 0);
    }
    return waiting;
  }
};

}  // namespace

void run(const Launch &launch, Memory &global) {
  Block block(launch, global);
  for (uint32_t z = 0; z < launch.grid[2]; z++)
    for (uint32_t y = 0; y < launch.grid[1]; y++)
      for (uint32_t x = 0; x < launch.grid[0]; x++) block.run(x, y, z);
}

}  // namespace standin::ptx
