// Kernels that exercise the interpreter. Each takes its input, then its output.
typedef unsigned long long u64;
typedef long long i64;
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL increment(const int *in, int *out) { out[INDEX] = in[INDEX] + 1; }

template <class F> __device__ void mathOf(const F *in, F *out) {
  F x = in[2 * INDEX], y = in[2 * INDEX + 1];
  F results[] = {exp(x), log(x), sqrt(x), pow(x, y), sin(x), cos(x), tan(x), tanh(x), atan2(x, y), erf(x), cbrt(x),
                 log1p(x), expm1(x), fmod(x, y), hypot(x, y), x / y, floor(x), rint(x), round(x), rsqrt(x)};
  for (int i = 0; i < 20; i++) out[20 * INDEX + i] = results[i];
}
KERNEL math64(const double *in, double *out) { mathOf(in, out); }
KERNEL math32(const float *in, float *out) { mathOf(in, out); }

KERNEL integers(const u64 *in, u64 *out) {
  u64 a = in[2 * INDEX], b = in[2 * INDEX + 1];
  int x = a, y = b;
  u64 results[] = {a * b, __umul64hi(a, b), u64(__mul64hi(a, b)), a / (b | 1), u64(i64(a) % i64(b | 1)),
                   u64(i64(x) * y), __umulhi(x, y), u64(x / (y | 1)), u64(min(x, y)), max(a, b), u64(x >> (y & 31)),
                   a << (b & 63), u64(__popcll(a)), u64(__clz(x)), __brevll(a), u64(__ffsll(a)), u64(short(a)),
                   __funnelshift_l(x, y, 7), __byte_perm(x, y, 0x0527), a >> 13 & 0x7ff, u64(abs(x >> 1)), x < y};
  for (int i = 0; i < 22; i++) out[22 * INDEX + i] = results[i];
}

KERNEL rounding(const double *in, double *out) {
  double x = in[INDEX];
  double results[] = {__double2float_rd(x), __double2float_ru(x), __double2float_rz(x), __dadd_rd(x, 0x1p-200),
                      __dadd_ru(x, 0x1p-200), double(__double2int_rn(x)), double(__double2ll_rd(x)), double(__double2uint_rz(x))};
  for (int i = 0; i < 8; i++) out[8 * INDEX + i] = results[i];
}

KERNEL narrow(const float *in, unsigned short *out) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out[INDEX]) : "f"(in[INDEX])); }
KERNEL widen(const unsigned short *in, float *out) { asm("cvt.f32.f16 %0, %1;" : "=f"(out[INDEX]) : "h"(in[INDEX])); }
KERNEL swizzle(const float4 *in, float4 *out) { float4 v = in[INDEX]; out[INDEX] = make_float4(v.w, v.z, v.y, v.x); }

struct Table { char tag; int values[5]; };
KERNEL lookUp(const int *in, int *out, Table table) { out[INDEX] = table.tag + table.values[in[INDEX]]; }

__constant__ int primes[] = {2, 3, 5, 7};
__device__ int launches = 100;
__device__ int *launchCounter = &launches;
struct Pair { int a; double b; };
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ Pair twice(int *p) { *p += 1; return {*p * 2, 0.5}; }
KERNEL calls(const int *in, int *out) {
  int n = in[INDEX];
  Pair p = twice(&n);
  out[INDEX] = fibonacci(n) + p.a * p.b + primes[n & 3] + atomicAdd(launchCounter, 1000);
}

KERNEL blockSum(const int *in, int *out) {
  __shared__ int warps[32];
  extern __shared__ int mirrored[];
  mirrored[blockDim.x - 1 - threadIdx.x] = in[INDEX];
  __syncthreads();
  int sum = mirrored[threadIdx.x];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < blockDim.x / 32) atomicAdd(out, warps[threadIdx.x]);
}

KERNEL warps(const int *in, unsigned *out) {
  int x = in[INDEX];
  out += 8 * INDEX;
  out[0] = __shfl_up_sync(~0u, x, 1, 8);
  out[1] = __shfl_xor_sync(~0u, x, 5);
  out[2] = __shfl_sync(~0u, x, 3, 16);
  out[3] = __ballot_sync(~0u, x & 1);
  out[4] = __all_sync(~0u, x < 40) + 2 * __any_sync(~0u, x == 40);
  out[5] = __match_any_sync(~0u, x / 4);
  out[6] = __syncthreads_count(x < 10);
  out[7] = x & 1 ? __activemask() : 0;
}

KERNEL atomics(const int *in, i64 *out) {
  __shared__ float total;
  int x = in[INDEX];
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, x);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd((double *)out, double(total));
  atomicMin(out + 1, i64(x));
  atomicMax((int *)(out + 2), x);
  while (atomicCAS((int *)(out + 3), 0, 1)) {}
  ++*(volatile i64 *)(out + 4);
  __threadfence();
  atomicExch((int *)(out + 3), 0);
}

KERNEL faults(const int *in, char *out) {
  __shared__ volatile int few[4];
  int how = in[0], offset = in[1];
  if (how == 0) *(int *)(out + offset) = 1;
  if (how == 1) few[offset] = 1;
  if (how == 2) __trap();
  if (how == 3 && threadIdx.x) __syncwarp();
  if (how == 3 && !threadIdx.x) __syncthreads();
}
