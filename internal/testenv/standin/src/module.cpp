// Modules and kernel launches.
#include "driver.h"

namespace standin {

constexpr int jitErrorLog = 5, jitErrorLogSize = 6;
constexpr uintptr_t launchBuffer = 1, launchBufferSize = 2;
constexpr int attributeDynamicShared = 8;

// Global memory as one GPU sees it: its own, its enabled peers' and pinned memory.
struct GlobalMemory : ptx::Memory {
  Context &context;
  std::vector<CUdeviceptr> variables;
  explicit GlobalMemory(Context &c) : context(c) {}

  ptx::Region allocate(size_t size) override {
    variables.push_back(standin::allocate(context, size, Allocation::Variable));
    return find(variables.back());
  }

  ptx::Region find(uint64_t address) override {
    Range r = rangeAt(address);
    if (!r.allocation) return {};
    Context &owner = *r.allocation->context;
    require(r.allocation->onHost() || &owner == &context || context.reaches[owner.ordinal], CUDA_ERROR_ILLEGAL_ADDRESS,
            "access to another GPU's memory without peer access");
    return {r.base, r.allocation->size, r.bytes()};
  }
};

static void load(CUmodule *module, const char *image) {
  Context &c = current();
  require(module && image, CUDA_ERROR_INVALID_VALUE, "null pointer");
  require(strncmp(image, "\177ELF", 4) != 0, CUDA_ERROR_NO_BINARY_FOR_GPU, "the stand-in runs PTX, not machine code");
  auto number = [&](const char *directive) {
    const char *at = strstr(image, directive);
    return at ? atoi(at + strlen(directive)) : 0;
  };
  // PTX 8 came with CUDA 12, and 9 with 13.
  require(number("\n.version ") + 4 <= driver.version / 1000, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver");
  require(c.capability >= 75 || number("\n.target sm_") <= c.capability, CUDA_ERROR_INVALID_PTX, "the PTX is for a newer GPU");
  GlobalMemory memory(c);
  try {
    auto code = ptx::parse(image, memory);
    *module = driver.newHandle();
    driver.modules[*module] = {{&c, driver.epoch}, code, {}};
  } catch (const Error &error) {
    for (auto address : memory.variables) release(address);
    fprintf(stderr, "stand-in driver: %s\n", error.why.c_str());
    throw;
  }
}

void unload(CUmodule handle) {
  Module &m = lookUp(driver.modules, handle);
  for (auto &[name, variable] : m.code->variables) release(variable.base);
  for (auto &[name, function] : m.functions) driver.functions.erase(function);
  driver.modules.erase(handle);
}

static Module &moduleAt(CUmodule handle) {
  current();
  Module &m = lookUp(driver.modules, handle);
  requireCurrent(m);
  return m;
}

static Function &functionAt(CUfunction handle) {
  current();
  Function &f = lookUp(driver.functions, handle);
  moduleAt(f.module);
  return f;
}

// Copies the arguments now, as the caller may reuse them once the launch call returns.
static std::vector<uint8_t> packArguments(const ptx::Function &f, void **arguments, void **extra) {
  std::vector<uint8_t> packed(f.parameterBytes);
  require(!arguments || !extra, CUDA_ERROR_INVALID_VALUE, "both kernelParams and extra are set");
  if (extra) {
    const void *buffer = nullptr;
    size_t size = 0;
    for (; *extra; extra += 2) {
      if (uintptr_t(extra[0]) == launchBuffer) buffer = extra[1];
      else if (uintptr_t(extra[0]) == launchBufferSize) size = output(static_cast<size_t *>(extra[1]));
      else throw Error{CUDA_ERROR_INVALID_VALUE, "unknown key in extra"};
    }
    require(size <= packed.size(), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "more argument bytes than the kernel takes");
    require(size == packed.size() && (buffer || !size), CUDA_ERROR_INVALID_VALUE, "fewer argument bytes than the kernel takes");
    if (size) memcpy(packed.data(), buffer, size);
    return packed;
  }
  for (size_t i = 0; i < f.parameters.size(); i++) {
    require(arguments && arguments[i], CUDA_ERROR_INVALID_VALUE, "an argument is missing");
    memcpy(&packed[f.parameters[i].offset], arguments[i], f.parameters[i].size);
  }
  return packed;
}

static void checkShape(const Function &f, const ptx::Launch &l) {
  uint64_t threads = uint64_t(l.block[0]) * l.block[1] * l.block[2];
  require(l.grid[0] && l.grid[1] && l.grid[2] && threads, CUDA_ERROR_INVALID_VALUE, "empty grid or block");
  require(l.grid[0] <= INT32_MAX && l.grid[1] <= 65535 && l.grid[2] <= 65535, CUDA_ERROR_INVALID_VALUE, "the grid is too large");
  require(threads <= f.code->maxThreads && l.block[2] <= 64, CUDA_ERROR_INVALID_VALUE, "the block is too large");
  require(l.dynamicShared <= f.sharedLimit, CUDA_ERROR_INVALID_VALUE, "too much shared memory");
}

}  // namespace standin

using namespace standin;

extern "C" {

CUresult cuModuleLoadData(CUmodule *module, const char *image) ENTRY({ load(module, image); })

CUresult cuModuleLoadDataEx(CUmodule *module, const char *image, unsigned count, const int *options, void **values) ENTRY({
  char *log = nullptr;
  void **logSize = nullptr;
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == jitErrorLog) log = static_cast<char *>(values[i]);
    if (options[i] == jitErrorLogSize) logSize = &values[i];
  }
  auto writeLog = [&](const std::string &text) {
    if (!log || !logSize || !*logSize) return;
    snprintf(log, unsigned(uintptr_t(*logSize)), "%s", text.c_str());
    *logSize = reinterpret_cast<void *>(strlen(log));
  };
  try {
    load(module, image);
    writeLog("");
  } catch (const Error &error) {
    writeLog(error.why);
    throw;
  }
})

CUresult cuModuleUnload(CUmodule module) ENTRY({
  synchronise(*moduleAt(module).context);
  unload(module);
})

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) ENTRY({
  Module &m = moduleAt(module);
  auto found = m.code->functions.find(&output(name));
  require(found != m.code->functions.end() && found->second.kernel, CUDA_ERROR_NOT_FOUND, "no such kernel");
  CUfunction &handle = m.functions[name];
  if (!handle) {
    handle = driver.newHandle();
    driver.functions[handle] = {module, &found->second, sharedPerBlock - found->second.sharedBytes};
  }
  output(function) = handle;
})

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) ENTRY({
  auto &variables = moduleAt(module).code->variables;
  auto found = variables.find(&output(name));
  require(found != variables.end(), CUDA_ERROR_NOT_FOUND, "no such variable");
  if (address) *address = found->second.base;
  if (size) *size = found->second.size;
})

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction function) ENTRY({
  Function &f = functionAt(function);
  switch (attribute) {
    case 0: output(value) = f.code->maxThreads; break;
    case 1: output(value) = f.code->sharedBytes; break;
    case 3: output(value) = f.code->frameBytes; break;
    case 4: output(value) = 32; break;  // registers
    case attributeDynamicShared: output(value) = f.sharedLimit; break;
    default: throw Error{CUDA_ERROR_INVALID_VALUE, "the stand-in has no such function attribute"};
  }
})

CUresult cuFuncSetAttribute(CUfunction function, int attribute, int value) ENTRY({
  Function &f = functionAt(function);
  require(attribute == attributeDynamicShared && unsigned(value) <= sharedPerBlockOptIn - f.code->sharedBytes,
          CUDA_ERROR_INVALID_VALUE, "unknown attribute or too much shared memory");
  f.sharedLimit = value;
})

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t) ENTRY({
  functionAt(function);
  require(threads > 0, CUDA_ERROR_INVALID_VALUE, "empty block");
  output(blocks) = std::min(16, threadsPerMultiprocessor / threads);
})

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned shared, CUstream stream, void **arguments, void **extra) ENTRY({
  auto s = streamAt(stream);
  Function &f = functionAt(function);
  ptx::Launch launch{f.code, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, shared, packArguments(*f.code, arguments, extra)};
  checkShape(f, launch);
  driver.counters["blocks"] += uint64_t(gridX) * gridY * gridZ;
  enqueue(s, [launch, keepAlive = moduleAt(f.module).code, context = s->context] {
    GlobalMemory memory(*context);
    ptx::run(launch, memory);
    return true;
  });
})

}  // extern "C"
