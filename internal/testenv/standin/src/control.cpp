// The common path of every entry point, and the controls that tests steer it with.
#include "driver.h"

namespace standin {

using Guard = std::lock_guard<std::recursive_mutex>;

Driver::Driver() {
  const char *count = getenv("FANFOLD_STANDIN_GPUS");
  gpus = std::min(count ? atoi(count) : 4, maxGPUs);
  resetHardware();
}

void Driver::resetHardware() {
  version = 13000;
  sticky = CUDA_SUCCESS;
  for (int i = 0; i < maxGPUs; i++) {
    Context &c = contexts[i];
    c.ordinal = i;
    c.sticky = CUDA_SUCCESS;
    c.capability = 75;  // which NVRTC 11 to 13 all target
    c.multiprocessors = 2;
    c.hung = false;
    c.memory = defaultMemory;
    c.used = 0;
    for (int j = 0; j < maxGPUs; j++) c.canReach[j] = i != j && i / 3 == j / 3;
  }
}

static void inject(const std::string &call) {
  auto found = driver.injections.find(call);
  if (found == driver.injections.end()) return;
  Injection &injection = found->second;
  if (injection.skip-- > 0 || injection.times-- <= 0) return;
  throw Error{injection.code, "injected failure"};
}

CUresult enter(const char *name, const std::function<void()> &body) {
  std::string call(name, strcspn(name, "_"));  // without the version suffix
  Guard guard(driver.lock);
  // A call that waits for a whole GPU holds up every other, on any GPU, as a driver's locks may.
  static thread_local int depth;
  while (driver.holders && !depth) letOthersIn();
  Counted inside(depth);
  driver.counters[call]++;
  try {
    inject(call);
    require(driver.initialised || call == "cuInit" || call == "cuDriverGetVersion", CUDA_ERROR_NOT_INITIALIZED,
            "cuInit has not been called");
    body();
    return CUDA_SUCCESS;
  } catch (const Error &error) {
    if (error.code == CUDA_ERROR_NOT_READY) return error.code;
    driver.counters["refusals"]++;
    driver.lastRefusal = call + ": " + error.why;
    if (getenv("FANFOLD_STANDIN_TRACE")) fprintf(stderr, "stand-in driver: %s\n", driver.lastRefusal.c_str());
    return error.code;
  }
}

static int64_t countLive(const std::string &kind) {
  int64_t n = 0;
  auto count = [&](const char *name, const Owned &object, int64_t amount) {
    if (kind == name && object.epoch == driver.epoch) n += amount;
  };
  for (auto &[address, a] : driver.allocations) {
    if (a.kind == Allocation::Variable) continue;
    count(a.onHost() ? "pinned" : "allocations", a, 1);
    count(a.onHost() ? "pinned bytes" : "bytes", a, a.size);
  }
  for (auto &[handle, s] : driver.streams) count("streams", *s, !s->destroyed && s != s->context->defaultStream);
  for (auto &[handle, e] : driver.events) count("events", e, 1);
  for (auto &[handle, m] : driver.modules) count("modules", m, 1);
  return n;
}

}  // namespace standin

using namespace standin;

extern "C" {

CUresult cuGetErrorName(CUresult code, const char **name) {
#define NAME_CASE(enumerator, value) case value: *name = #enumerator; return CUDA_SUCCESS;
  switch (code) { STANDIN_RESULTS(NAME_CASE) }
  *name = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
  if (cuGetErrorName(code, text)) return CUDA_ERROR_INVALID_VALUE;
  *text = code == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "reported by the stand-in driver";
  return CUDA_SUCCESS;
}

void standinReset() {
  Guard guard(driver.lock);
  for (auto &[handle, s] : driver.streams) {
    if (s->hung || s->context->hung) discard(*s);
    s->hung = false;
  }
  driver.resetHardware();
  driver.epoch++;
  driver.counters.clear();
  driver.injections.clear();
  driver.lastRefusal.clear();
}

int standinGPUs() { return driver.gpus; }

void standinFail(const char *call, int64_t skip, int64_t times, CUresult code) {
  Guard guard(driver.lock);
  driver.injections[call] = {skip, times, code};
}

void standinHang(CUdevice gpu) {
  Guard guard(driver.lock);
  driver.contexts[gpu].hung = true;
}

int standinHangStream(CUstream stream) {
  Guard guard(driver.lock);
  auto found = driver.streams.find(stream);
  return found != driver.streams.end() && (found->second->hung = true);
}

void standinResume() {
  Guard guard(driver.lock);
  for (Context &c : driver.contexts) c.hung = false;
  for (auto &[handle, s] : driver.streams) s->hung = false;
}

void standinPoison(CUdevice gpu, CUresult code) {
  Guard guard(driver.lock);
  poison(driver.contexts[gpu], code, "injected fault");
}

void standinSetMemory(CUdevice gpu, size_t bytes) {
  Guard guard(driver.lock);
  driver.contexts[gpu].memory = bytes;
}

void standinSetVersion(int version) {
  Guard guard(driver.lock);
  driver.version = version;
}

void standinSetCapability(CUdevice gpu, int capability) {
  Guard guard(driver.lock);
  driver.contexts[gpu].capability = capability;
}

void standinSetMultiprocessors(CUdevice gpu, int count) {
  Guard guard(driver.lock);
  driver.contexts[gpu].multiprocessors = count;
}

void standinSetPeers(CUdevice a, CUdevice b, int can) {
  Guard guard(driver.lock);
  driver.contexts[a].canReach[b] = driver.contexts[b].canReach[a] = can && a != b;
}

int64_t standinCounter(const char *name) {
  Guard guard(driver.lock);
  return driver.counters[name];
}

int64_t standinLive(const char *kind) {
  Guard guard(driver.lock);
  return countLive(kind);
}

int standinRetains(CUdevice gpu) {
  Guard guard(driver.lock);
  return driver.contexts[gpu].retains;
}

void standinLastRefusal(char *text, size_t size) {
  Guard guard(driver.lock);
  snprintf(text, size, "%s", driver.lastRefusal.c_str());
}

}  // extern "C"
