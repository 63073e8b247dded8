// The stand-in driver's types, and what it offers to stand-ins for libraries built on the driver.
// Names and values follow cuda.h, which need not be installed.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define STANDIN_RESULTS(X)                        \
  X(CUDA_SUCCESS, 0)                              \
  X(CUDA_ERROR_INVALID_VALUE, 1)                  \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                  \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)                \
  X(CUDA_ERROR_DEINITIALIZED, 4)                  \
  X(CUDA_ERROR_NO_DEVICE, 100)                    \
  X(CUDA_ERROR_INVALID_DEVICE, 101)               \
  X(CUDA_ERROR_INVALID_IMAGE, 200)                \
  X(CUDA_ERROR_INVALID_CONTEXT, 201)              \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)            \
  X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)            \
  X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)      \
  X(CUDA_ERROR_INVALID_PTX, 218)                  \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)      \
  X(CUDA_ERROR_INVALID_HANDLE, 400)               \
  X(CUDA_ERROR_NOT_FOUND, 500)                    \
  X(CUDA_ERROR_NOT_READY, 600)                    \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)              \
  X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)      \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)               \
  X(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)  \
  X(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, 705)      \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)         \
  X(CUDA_ERROR_ASSERT, 710)                       \
  X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
  X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713)   \
  X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714)         \
  X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715)          \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)           \
  X(CUDA_ERROR_LAUNCH_FAILED, 719)                \
  X(CUDA_ERROR_NOT_SUPPORTED, 801)                \
  X(CUDA_ERROR_UNKNOWN, 999)

#define STANDIN_ENUMERATOR(name, value) name = value,
enum { STANDIN_RESULTS(STANDIN_ENUMERATOR) };

typedef int CUresult;
typedef int CUdevice;
typedef uint64_t CUdeviceptr;
typedef uintptr_t CUcontext, CUstream, CUevent, CUmodule, CUfunction;

#ifdef __cplusplus
extern "C" {
#endif

// Queues foreign work on a stream of the current context. When the stream reaches it, step is
// called until it returns something other than CUDA_ERROR_NOT_READY; any other error is sticky.
// While it is not ready, other streams advance to their own steps, so that ranks can meet.
// Steps run one at a time, on any thread, and must neither block nor synchronise.
CUresult standinEnqueue(CUstream stream, CUresult (*step)(void *), void *argument);

// Returns the bytes behind a range of device or pinned memory, or NULL if no allocation holds all
// of it. If gpu is not NULL, it receives the owner, or -1 for pinned memory.
void *standinResolve(CUdeviceptr address, size_t size, CUdevice *gpu);

CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxGetDevice(CUdevice *gpu);
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context);

#ifdef __cplusplus
}
#endif
