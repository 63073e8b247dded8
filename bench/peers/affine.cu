extern "C" __global__ void affine(float* x, long long n) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i < n) x[i] = 2 * x[i] + 1;
}
