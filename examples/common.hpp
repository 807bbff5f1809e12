// What the SYCL examples share. Nothing here is specific to urtick.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <sycl/sycl.hpp>

using sycl::ext::oneapi::experimental::submit_profiling_tag;

struct Times {
  uint64_t submit, start, end;
};

inline Times times_of(const sycl::event &event) {
  namespace when = sycl::info::event_profiling;
  return {event.get_profiling_info<when::command_submit>(),
          event.get_profiling_info<when::command_start>(),
          event.get_profiling_info<when::command_end>()};
}

inline sycl::queue make_queue(bool in_order, bool profiling) {
  const sycl::property::queue::in_order ordered;
  const sycl::property::queue::enable_profiling profiled;
  if (in_order)
    return profiling ? sycl::queue({ordered, profiled}) : sycl::queue({ordered});
  return profiling ? sycl::queue({profiled}) : sycl::queue();
}

// Nanoseconds on CLOCK_MONOTONIC.
inline uint64_t host_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Nanoseconds on the GPU's own timer, for use in kernels.
inline uint64_t gpu_now() {
  uint64_t time = 0;
#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
#endif
  return time;
}

// A kernel that runs for `nanos`, and writes how long it really took.
inline sycl::event spin(sycl::queue &queue, uint64_t nanos, uint64_t *took,
                        const std::vector<sycl::event> &after = {}) {
  return queue.single_task(after, [nanos, took] {
    const uint64_t begin = gpu_now();
    uint64_t now = begin;
    while (begin != 0 && now - begin < nanos)
      now = gpu_now();
    *took = now - begin;
  });
}

inline double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values[static_cast<size_t>(share * (values.size() - 1))];
}

// Prints each verdict, and gives the program's exit status.
class Checks {
  int failed = 0;

public:
  void operator()(const char *what, bool right) {
    std::printf("%s %s\n", right ? "ok    " : "FAILED", what);
    failed += !right;
  }
  int status() const { return failed ? EXIT_FAILURE : EXIT_SUCCESS; }
};
