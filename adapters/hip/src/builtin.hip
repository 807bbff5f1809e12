extern "C" __global__ void saxpy(float a, const float *x, float *y) {
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  y[i] = a * x[i] + y[i];
}
