// CUDA's own calls on a SYCL queue, in the way that oneMath calls cuBLAS.
#define SYCL_EXT_ONEAPI_BACKEND_CUDA_EXPERIMENTAL 1
#include <dlfcn.h>

#include "common.hpp"

#include <sycl/ext/oneapi/experimental/backend/cuda.hpp>

constexpr auto CUDA = sycl::backend::ext_oneapi_cuda;
constexpr int COUNT = 1 << 20;

// The libraries are opened at run time, so that this builds and runs without them.
template <typename... Arguments> void call(void *library, const char *name, Arguments... arguments) {
  if (const int result = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...)) {
    std::fprintf(stderr, "%s failed with %d\n", name, result);
    std::exit(EXIT_FAILURE);
  }
}

int main() {
  Checks check;
  sycl::queue queue = make_queue(false, true);
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);

  sycl::buffer<uint32_t> words(COUNT);
  const sycl::event filled = queue.submit([&](sycl::handler &handler) {
    sycl::accessor out(words, handler, sycl::write_only);
    handler.ext_codeplay_enqueue_native_command([=](sycl::interop_handle native) {
      call(driver, "cuMemsetD32Async", native.get_native_mem<CUDA>(out), 7u, size_t{COUNT},
           native.get_native_queue<CUDA>());
    });
  });
  queue.submit([&](sycl::handler &handler) {
    handler.parallel_for(COUNT, [all = sycl::accessor(words, handler)](sycl::id<1> i) { all[i] += 1; });
  });
  const Times times = times_of(filled);
  check("a native command has times", times.submit <= times.start && times.start < times.end);
  check("a kernel follows the driver's fill", words.get_host_access()[COUNT - 1] == 8);

  float *x = sycl::malloc_shared<float>(COUNT, queue), *y = sycl::malloc_shared<float>(COUNT, queue);
  CUstream stream;
  call(driver, "cuStreamCreateWithPriority", &stream, 1u, 0);
  {
    sycl::queue adopted = sycl::make_queue<CUDA>(stream, queue.get_context());
    adopted.fill(x, 2.0f, COUNT);
    adopted.fill(y, 1.0f, COUNT);
    call(driver, "cuStreamSynchronize", stream);
    check("a queue runs on the application's stream", x[COUNT - 1] == 2 && y[COUNT - 1] == 1);
  }
  call(driver, "cuStreamDestroy_v2", stream);

  void *blas = nullptr;
  for (const char *name : {"libcublas.so.13", "libcublas.so.12"})
    blas = blas ? blas : dlopen(name, RTLD_LAZY);
  if (blas) {
    void *handle = nullptr;
    const sycl::event scaled = queue.parallel_for(COUNT, [x](sycl::id<1> i) { x[i] *= 2; });
    const sycl::event added = queue.submit([&](sycl::handler &handler) {
      handler.depends_on(scaled);
      handler.ext_codeplay_enqueue_native_command([&](sycl::interop_handle native) {
        const float a = 3;
        call(blas, "cublasCreate_v2", &handle);
        call(blas, "cublasSetStream_v2", handle, native.get_native_queue<CUDA>());
        call(blas, "cublasSaxpy_v2", handle, COUNT, &a, x, 1, y, 1);
      });
    });
    queue.parallel_for(COUNT, added, [y](sycl::id<1> i) { y[i] += 1; }).wait();
    check("cuBLAS runs between two kernels", std::count(y, y + COUNT, 14.0f) == COUNT);
    call(blas, "cublasDestroy_v2", handle);
  } else {
    std::printf("skipped: there is no cuBLAS on the library path\n");
  }

  sycl::free(x, queue);
  sycl::free(y, queue);
  return check.status();
}
