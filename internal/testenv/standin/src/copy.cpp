// Copies and fills. Ranges are checked when the work is queued and again when it runs.
#include "driver.h"

namespace standin {

enum class Side { Host, Device, Either };

// Returns the allocation that holds a range, or null for pageable host memory.
static Allocation *checkRange(CUdeviceptr address, size_t size, Side side) {
  Range r = rangeAt(address);
  bool onDevice = r.allocation && !r.allocation->onHost();
  require(address, CUDA_ERROR_INVALID_VALUE, "null pointer");
  require(side != Side::Device || onDevice, CUDA_ERROR_INVALID_VALUE, "not live device memory");
  require(side != Side::Host || !onDevice, CUDA_ERROR_INVALID_VALUE, "device memory passed as host memory");
  require(!r.allocation || r.holds(address, size), CUDA_ERROR_INVALID_VALUE, "the range runs past its allocation");
  return r.allocation;
}

static uint8_t *stillLive(CUdeviceptr address, size_t size) {
  void *bytes = standinResolve(address, size, nullptr);
  require(bytes, CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed or unpinned while queued work still needed it");
  return static_cast<uint8_t *>(bytes);
}

static void countCopy(const Allocation *to, const Allocation *from, size_t size) {
  bool toHost = !to || to->onHost(), fromHost = !from || from->onHost();
  if (!to || !from) driver.counters["pageable"] += size;
  if (toHost != fromHost) driver.counters[toHost ? "downloaded" : "uploaded"] += size;
  if (!toHost && !fromHost) driver.counters[to->context == from->context ? "within" : "between"] += size;
}

// Returns whether the copy touches pinned memory.
static bool copy(CUstream stream, CUdeviceptr dst, Side dstSide, CUdeviceptr src, Side srcSide, size_t size) {
  auto s = streamAt(stream);
  if (size == 0) return false;
  const Allocation *to = checkRange(dst, size, dstSide), *from = checkRange(src, size, srcSide);
  require(dst == src || dst + size <= src || src + size <= dst, CUDA_ERROR_INVALID_VALUE, "the ranges overlap");
  countCopy(to, from, size);
  bool pinned = (to && to->onHost()) || (from && from->onHost());

  // A pageable source is read at once, and a pageable destination makes the call wait.
  std::shared_ptr<std::string> staged;
  if (!from) staged = std::make_shared<std::string>(reinterpret_cast<const char *>(src), size);
  bool pageableDst = !to;
  enqueue(s, [=] {
    const void *source = staged ? static_cast<const void *>(staged->data()) : stillLive(src, size);
    memmove(pageableDst ? reinterpret_cast<uint8_t *>(dst) : stillLive(dst, size), source, size);
    return true;
  });
  if (pageableDst) synchronise(s);
  return pinned;
}

// Despite their names, the synchronous copies may return early unless they must not.
static void copyOnDefaultStream(CUdeviceptr dst, Side dstSide, CUdeviceptr src, Side srcSide, size_t size) {
  if (copy(0, dst, dstSide, src, srcSide, size)) synchronise(streamAt(0));
}

static void copyPeer(CUstream stream, CUdeviceptr dst, CUcontext to, CUdeviceptr src, CUcontext from, size_t size) {
  for (auto [address, handle] : {std::pair(dst, to), std::pair(src, from)}) {
    Context &owner = contextAt(handle);
    require(!owner.sticky, owner.sticky, "the peer has a sticky error");
    require(!size || checkRange(address, size, Side::Device)->context == &owner, CUDA_ERROR_INVALID_VALUE,
            "the memory belongs to another context");
  }
  copy(stream, dst, Side::Device, src, Side::Device, size);
}

// Sets height rows of width elements each.
static void fill(CUstream stream, CUdeviceptr dst, size_t pitch, uint32_t value, size_t element, size_t width, size_t height) {
  auto s = streamAt(stream);
  if (width == 0 || height == 0) return;
  require(dst % element == 0 && pitch % element == 0, CUDA_ERROR_INVALID_VALUE, "misaligned fill");
  require(height == 1 || pitch >= width * element, CUDA_ERROR_INVALID_VALUE, "the pitch is less than a row");
  size_t size = (height - 1) * pitch + width * element;
  requireCurrent(*checkRange(dst, size, Side::Device));
  enqueue(s, [=] {
    uint8_t *bytes = stillLive(dst, size);
    for (size_t row = 0; row < height; row++)
      for (size_t i = 0; i < width * element; i++) bytes[row * pitch + i] = value >> 8 * (i & (element - 1));
    return true;
  });
}

}  // namespace standin

using namespace standin;

extern "C" {

#define COPY(blockingName, asyncName, dstSide, srcSide)                                    \
  CUresult blockingName(CUdeviceptr dst, CUdeviceptr src, size_t size)                     \
      ENTRY({ copyOnDefaultStream(dst, Side::dstSide, src, Side::srcSide, size); })        \
  CUresult asyncName(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream)       \
      ENTRY({ copy(stream, dst, Side::dstSide, src, Side::srcSide, size); })

COPY(cuMemcpy, cuMemcpyAsync, Either, Either)
COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, Device, Host)
COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, Host, Device)
COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, Device, Device)

CUresult cuMemcpyPeerAsync(CUdeviceptr dst, CUcontext to, CUdeviceptr src, CUcontext from, size_t size, CUstream stream)
    ENTRY({ copyPeer(stream, dst, to, src, from, size); })

#define FILL(bits)                                                                                     \
  CUresult cuMemsetD##bits##_v2(CUdeviceptr dst, uint##bits##_t value, size_t n)                       \
      ENTRY({ fill(0, dst, 0, value, bits / 8, n, 1); })                                               \
  CUresult cuMemsetD##bits##Async(CUdeviceptr dst, uint##bits##_t value, size_t n, CUstream stream)    \
      ENTRY({ fill(stream, dst, 0, value, bits / 8, n, 1); })                                          \
  CUresult cuMemsetD2D##bits##Async(CUdeviceptr dst, size_t pitch, uint##bits##_t value, size_t width, \
                                    size_t height, CUstream stream)                                    \
      ENTRY({ fill(stream, dst, pitch, value, bits / 8, width, height); })

FILL(8)
FILL(16)
FILL(32)

}  // extern "C"
