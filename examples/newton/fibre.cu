// The GPU twin of relax in fibre.go.
extern "C" __global__ void relax(const double* committed, double* trial, double* stress, double* tangent,
                                 long long first, long long n, double strain, double dt) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i >= n) return;
  const double young = 1000;
  double k = young * dt * 1e-3 * (1 + (first + i) % 10);
  double elastic = young * (strain - committed[i]), s = elastic;
  for (int iteration = 0; iteration < 9; iteration++) {
    double s4 = s * s * s * s;
    double residual = s + k * s4 * s - elastic, slope = 1 + 5 * k * s4;
    if (fabs(residual) < 1e-12) {
      trial[i] = strain - s / young;
      stress[i] = s;
      tangent[i] = young / slope;
      return;
    }
    s -= residual / slope;
  }
  stress[i] = tangent[i] = __longlong_as_double(0x7ff8000000000000LL);
}
