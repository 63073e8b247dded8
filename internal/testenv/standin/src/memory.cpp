// Device and pinned memory. A device address is an inaccessible reservation that is never reused,
// so the host cannot read through it and a freed one stays invalid.
#include <sys/mman.h>

#include "driver.h"

namespace standin {

constexpr size_t page = 4096, deviceAlignment = 256, pinnedLimit = size_t(4) << 30;
constexpr unsigned knownHostFlags = 0xf;

static uint8_t *mapPages(size_t size, int protection) {
  void *start = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "out of address space");
  return static_cast<uint8_t *>(start);
}

static size_t freeBytes(const Context &c) { return c.memory - std::min(c.used, c.memory); }

CUdeviceptr allocate(Context &c, size_t size, Allocation::Kind kind) {
  if (kind == Allocation::Device) require(size <= freeBytes(c), CUDA_ERROR_OUT_OF_MEMORY, "out of device memory");
  auto address = CUdeviceptr(mapPages(size + 2 * page, PROT_NONE)) + deviceAlignment;
  driver.allocations[address] = {{&c, driver.epoch}, kind, size, nullptr};
  if (kind == Allocation::Device) c.used += size;
  return address;
}

void release(CUdeviceptr address) {
  Allocation &a = driver.allocations.at(address);
  if (a.kind == Allocation::Device && a.epoch == driver.epoch) a.context->used -= a.size;
  if (a.kind == Allocation::Pinned)
    mmap(a.bytes, a.size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (!a.onHost()) free(a.bytes);
  driver.allocations.erase(address);
}

Range rangeAt(CUdeviceptr address) {
  auto found = driver.allocations.upper_bound(address);
  if (found == driver.allocations.begin()) return {};
  --found;
  if (address - found->first >= found->second.size) return {};
  return {&found->second, found->first};
}

uint8_t *Range::bytes() const {
  if (!allocation->bytes) {
    allocation->bytes = static_cast<uint8_t *>(malloc(allocation->size));
    require(allocation->bytes, CUDA_ERROR_OUT_OF_MEMORY, "out of host memory");
    memset(allocation->bytes, garbage, allocation->size);
  }
  return allocation->bytes;
}

static Allocation &startOf(CUdeviceptr address, Allocation::Kind kind, CUresult refusal) {
  Range r = rangeAt(address);
  require(r.allocation && r.base == address && r.allocation->kind == kind, refusal,
          "not the start of a live allocation of this kind");
  return *r.allocation;
}

static void allocatePinned(void **pointer, size_t size, unsigned flags) {
  Context &c = current();
  require(!(flags & ~knownHostFlags), CUDA_ERROR_INVALID_VALUE, "unknown flags");
  require(size <= pinnedLimit, CUDA_ERROR_OUT_OF_MEMORY, "out of pinned memory");
  output(pointer) = nullptr;
  if (size == 0) return;
  uint8_t *bytes = mapPages(size + page, PROT_NONE);
  mprotect(bytes, size, PROT_READ | PROT_WRITE);
  memset(bytes, garbage, std::min(size, 16 * page));  // all of it would make large staging buffers slow
  driver.allocations[CUdeviceptr(bytes)] = {{&c, driver.epoch}, Allocation::Pinned, size, bytes};
  *pointer = bytes;
}

}  // namespace standin

using namespace standin;

extern "C" {

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) ENTRY({
  output(free) = freeBytes(current());
  output(total) = current().memory;
})

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) ENTRY({
  Context &c = current();
  require(size > 0, CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
  output(address) = allocate(c, size, Allocation::Device);
})

// As on hardware, freeing waits for the whole GPU.
CUresult cuMemFree_v2(CUdeviceptr address) ENTRY({
  Context &c = current();
  if (!address) return;
  requireCurrent(startOf(address, Allocation::Device, CUDA_ERROR_INVALID_VALUE));
  synchronise(c);
  requireCurrent(startOf(address, Allocation::Device, CUDA_ERROR_INVALID_VALUE));
  release(address);
})

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) ENTRY({ allocatePinned(pointer, size, flags); })
CUresult cuMemAllocHost_v2(void **pointer, size_t size) ENTRY({ allocatePinned(pointer, size, 0); })

CUresult cuMemFreeHost(CUdeviceptr address) ENTRY({
  current();
  if (!address) return;
  startOf(address, Allocation::Pinned, CUDA_ERROR_INVALID_VALUE);
  release(address);
})

CUresult cuMemHostRegister_v2(uint8_t *pointer, size_t size, unsigned flags) ENTRY({
  Context &c = current();
  auto address = CUdeviceptr(pointer);
  require(pointer && size && !(flags & ~knownHostFlags), CUDA_ERROR_INVALID_VALUE, "empty range or unknown flags");
  auto next = driver.allocations.lower_bound(address);
  Allocation *overlap = rangeAt(address).allocation;
  if (next != driver.allocations.end() && next->first - address < size) overlap = &next->second;
  if (overlap)
    throw Error{overlap->kind == Allocation::Registered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED : CUDA_ERROR_INVALID_VALUE,
                "the driver already knows part of the range"};
  driver.allocations[address] = {{&c, driver.epoch}, Allocation::Registered, size, pointer};
})

CUresult cuMemHostUnregister(CUdeviceptr address) ENTRY({
  current();
  startOf(address, Allocation::Registered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  release(address);
})

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *mapped, CUdeviceptr address, unsigned flags) ENTRY({
  current();
  Allocation *a = rangeAt(address).allocation;
  require(a && a->onHost() && flags == 0, CUDA_ERROR_INVALID_VALUE, "not pinned memory");
  output(mapped) = address;
})

void *standinResolve(CUdeviceptr address, size_t size, CUdevice *gpu) {
  std::lock_guard<std::recursive_mutex> guard(driver.lock);
  Range r = rangeAt(address);
  if (!r.holds(address, size)) return nullptr;
  if (gpu) *gpu = r.allocation->onHost() ? -1 : r.allocation->context->ordinal;
  return r.bytes() + (address - r.base);
}

}  // extern "C"
