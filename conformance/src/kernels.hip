// The suite's kernels for HIP. kernels.rs says what each does.
// The compiler's command line defines TICK, the nanoseconds in one step of the wall clock.
typedef unsigned int u32;
typedef unsigned long long u64;

extern __shared__ __attribute__((aligned(128))) unsigned char local_memory[];
extern "C" {
__device__ u32 counter[4];
}

extern "C" __global__ void spin(u64 nanos, u64 *took) {
  const u64 begin = wall_clock64();
  u64 passed = 0;
  while (passed < nanos)
    passed = (wall_clock64() - begin) * TICK;
  *took = passed;
}

extern "C" __global__ void gate(u32 *flags) {
  const u64 begin = wall_clock64();
  u32 *open = flags;
  u32 *gave_up = flags + 1;
  while (__atomic_load_n(open, __ATOMIC_SEQ_CST) == 0) {
    if ((wall_clock64() - begin) * TICK > 5000000000) {
      __atomic_store_n(gave_up, 1, __ATOMIC_SEQ_CST);
      return;
    }
  }
}

extern "C" __global__ void mix(u32 *data, u32 value) {
  const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
  data[i] = 3 * data[i] + value;
}

extern "C" __global__ void reverse(u32 *data, u32 bytes, u32 words) {
  const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
  u32 *tile = reinterpret_cast<u32 *>(local_memory + words);
  tile[threadIdx.x] = data[i];
  __syncthreads();
  local_memory[bytes] = 7;
  __syncthreads();
  data[i] = tile[blockDim.x - 1 - threadIdx.x] + local_memory[bytes];
}

struct Offset {
  u32 x, y, z;
};

__device__ void write_ids(u32 *out, Offset offset) {
  const u32 x = blockIdx.x * blockDim.x + threadIdx.x;
  const u32 y = blockIdx.y * blockDim.y + threadIdx.y;
  const u32 z = blockIdx.z * blockDim.z + threadIdx.z;
  out += 4 * ((z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x);
  out[0] = x + offset.x;
  out[1] = y + offset.y;
  out[2] = z + offset.z;
  out[3] = blockDim.x * blockDim.y * blockDim.z;
}

extern "C" __global__ void ids(u32 *out) { write_ids(out, {0, 0, 0}); }

// The offset variant of `ids`, which the adapter launches when the range has a global offset.
extern "C" __global__ void ids_with_offset(u32 *out, Offset offset) { write_ids(out, offset); }

// The numbers that `echo` takes, each behind `prefix`.
#define ECHO_NUMBERS(prefix) \
  prefix a1, prefix a2, prefix a3, prefix a4, prefix a5, prefix a6, prefix a7, \
  prefix a8, prefix a9, prefix a10, prefix a11, prefix a12, prefix a13, prefix a14, \
  prefix a15, prefix a16, prefix a17, prefix a18, prefix a19, prefix a20, prefix a21, \
  prefix a22, prefix a23, prefix a24, prefix a25, prefix a26, prefix a27, prefix a28, \
  prefix a29, prefix a30, prefix a31, prefix a32, prefix a33

template <typename... Words> __device__ void write_words(u32 *out, Words... words) {
  const u32 all[] = {words...};
  for (const u32 word : all)
    *out++ = word;
}

extern "C" __global__ void echo(u32 *out, ECHO_NUMBERS(u32)) {
  write_words(out, 0u, ECHO_NUMBERS());
}

// The offset variant of `echo`.
extern "C" __global__ void echo_with_offset(u32 *out, ECHO_NUMBERS(u32), Offset offset) {
  write_words(out, offset.x, ECHO_NUMBERS());
}
