// The least that a kernel can do and still prove that it ran.
extern "C" __global__ void count(unsigned long long* launches) { ++*launches; }
