// Kernels for the conformance suite.

extern "C" __global__ void axpb(float *y, const float *x, float a, float b, long long n) {
	long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
	if (i < n) y[i] = a * x[i] + b;
}

struct Gather {
	const int *sources[8];
	long long count;
};

// gather checks that a struct arrives by value, after a narrow argument.
extern "C" __global__ void gather(unsigned char offset, Gather g, int *out) {
	if (threadIdx.x < g.count) out[threadIdx.x] = *g.sources[threadIdx.x] + offset;
}

// place writes each thread's linear index, to check all six dimensions of a launch.
extern "C" __global__ void place(int *out) {
	int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
	int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
	int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
	out[i] = i;
}

// reverse goes through the last words of its dynamic shared memory.
extern "C" __global__ void reverse(int *xs, int words) {
	extern __shared__ int shared[];
	shared[words - 1 - threadIdx.x] = xs[threadIdx.x];
	__syncthreads();
	xs[threadIdx.x] = shared[words - blockDim.x + threadIdx.x];
}
