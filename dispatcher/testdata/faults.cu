// Kernels that go wrong on a real GPU. Each gets a buffer of two words and a number.

extern "C" __global__ void trap(long long *x, long long n) { __trap(); }

extern "C" __global__ void wild(long long *x, long long n) { x[1LL << 40] = n; }

extern "C" __global__ void misaligned(long long *x, long long n) { *(long long *)((char *)x + n) = n; }

// spin is bounded, so that no test can keep a GPU for good.
extern "C" __global__ void spin(long long *x, long long n) {
	unsigned long long state = 1;
	while (n-- > 0) state = (state ^ state >> 7) * 0x9e3779b97f4a7c15;
	*x = state;
}
