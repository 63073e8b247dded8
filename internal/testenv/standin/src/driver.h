// State that the entry points share. One lock guards all of it, also while a kernel runs.
#pragma once
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ptx.h"
#include "standin.h"

namespace standin {

constexpr int maxGPUs = 16;
constexpr size_t defaultMemory = size_t(1) << 30;
constexpr int threadsPerMultiprocessor = 1024;
constexpr unsigned sharedPerBlock = 48 << 10, sharedPerBlockOptIn = 64 << 10;

struct Stream;

// A GPU and its primary context, the only kind that fanfold uses.
struct Context {
  int ordinal = 0, retains = 0, capability = 0, multiprocessors = 0;
  unsigned flags = 0;
  CUresult sticky = CUDA_SUCCESS;
  bool hung = false;
  size_t memory = defaultMemory, used = 0;
  bool canReach[maxGPUs] = {}, reaches[maxGPUs] = {};
  std::shared_ptr<Stream> defaultStream;
};

// Whatever a context owns. Objects from before the last reset stay valid but are not counted.
struct Owned {
  Context *context;
  int epoch;
};

// Queued work returns false while it cannot finish.
using Work = std::function<bool()>;

struct Stream : Owned {
  bool blocking = false, hung = false, advancing = false, destroyed = false;
  std::deque<Work> queue;
  uint64_t queued = 0, done = 0, lastForeign = 0;
};

struct Allocation : Owned {
  enum Kind { Device, Variable, Pinned, Registered } kind;
  size_t size;
  uint8_t *bytes;  // device memory gets them on first use
  bool onHost() const { return kind >= Pinned; }
};

struct Event : Owned {
  bool timed;
  std::shared_ptr<Stream> stream;  // null until recorded
  uint64_t position;
  std::shared_ptr<double> milliseconds;
};

struct Module : Owned {
  std::shared_ptr<ptx::Module> code;
  std::map<std::string, CUfunction> functions;
};

struct Function {
  CUmodule module;
  const ptx::Function *code;
  unsigned sharedLimit;
};

struct Injection {
  int64_t skip, times;
  CUresult code;
};

struct Driver {
  std::recursive_mutex lock;
  bool initialised = false;
  int gpus = 0, epoch = 0, version = 0;
  CUresult sticky = CUDA_SUCCESS;  // of the whole process
  int holders = 0;                 // calls that are waiting for a whole GPU
  Context contexts[maxGPUs];
  uintptr_t nextHandle = 0x100000;  // never reused, so that a stale handle is always caught
  std::map<CUdeviceptr, Allocation> allocations;
  std::map<CUstream, std::shared_ptr<Stream>> streams;
  std::map<CUevent, Event> events;
  std::map<CUmodule, Module> modules;
  std::map<CUfunction, Function> functions;
  std::map<std::string, int64_t> counters;
  std::map<std::string, Injection> injections;
  std::string lastRefusal;

  Driver();
  void resetHardware();
  CUstream newHandle() { return nextHandle += 16; }
};

// Never destroyed: threads may still be inside a call when the process exits.
inline Driver &driver = *new Driver;

inline void require(bool ok, CUresult code, const char *why) {
  if (!ok) throw Error{code, why};
}

inline void letOthersIn() {
  driver.lock.unlock();
  usleep(200);
  driver.lock.lock();
}

struct Counted {
  int &count;
  explicit Counted(int &count) : count(count) { count++; }
  ~Counted() { count--; }
};

template <class T>
T &output(T *pointer) {
  require(pointer, CUDA_ERROR_INVALID_VALUE, "null result pointer");
  return *pointer;
}

template <class Map>
auto &lookUp(Map &objects, uintptr_t handle) {
  auto found = objects.find(handle);
  require(found != objects.end(), CUDA_ERROR_INVALID_HANDLE, "unknown or destroyed handle");
  return found->second;
}

// Runs an entry point: locks, counts, injects faults, and turns an Error into its code.
CUresult enter(const char *name, const std::function<void()> &body);
#define ENTRY(...) { return standin::enter(__func__, [&] __VA_ARGS__); }

Context &gpuAt(CUdevice ordinal);
CUcontext handleOf(const Context &);
Context &contextAt(CUcontext);
Context &current();  // refuses a missing, destroyed or faulted context
void requireCurrent(const Owned &);
void poison(Context &, CUresult code, const std::string &why);

std::shared_ptr<Stream> newStream(Context &, bool blocking, CUstream *handle);
std::shared_ptr<Stream> streamAt(CUstream);  // of the current context
void enqueue(const std::shared_ptr<Stream> &, Work);
void discard(Stream &);
void synchronise(std::shared_ptr<Stream>);
void synchronise(Context &);

CUdeviceptr allocate(Context &, size_t size, Allocation::Kind);
void release(CUdeviceptr);
struct Range {
  Allocation *allocation;  // null if none holds the address
  CUdeviceptr base;
  uint8_t *bytes() const;
  bool holds(CUdeviceptr address, size_t size) const {
    return allocation && size <= allocation->size - (address - base);
  }
};
Range rangeAt(CUdeviceptr);

void unload(CUmodule);

}  // namespace standin
