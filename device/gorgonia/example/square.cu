extern "C" __global__ void square(float *xs, long long n) {
	long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
	if (i < n) xs[i] *= xs[i];
}
