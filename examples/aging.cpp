// How well short kernels are timed as the process grows older. The truth is what each kernel reads
// from the GPU's own timer.
//
//     aging [AGE_IN_SECONDS...]
#include <thread>

#include "common.hpp"

constexpr size_t COUNT = 3000;

void measure(sycl::queue &queue, uint64_t *took, double age, uint64_t micros, bool idle) {
  std::vector<sycl::event> events;
  events.reserve(COUNT);
  for (size_t i = 0; i < COUNT; i++) {
    events.push_back(spin(queue, micros * 1000, took + i));
    if (idle)
      events.back().wait();
  }
  std::vector<uint64_t> truth(COUNT);
  queue.copy(took, truth.data(), COUNT).wait();

  std::vector<double> errors, latencies;
  size_t zeros = 0;
  for (size_t i = 0; i < COUNT; i++) {
    const Times times = times_of(events[i]);
    errors.push_back(std::abs(int64_t(times.end - times.start - truth[i])) / 1e3);
    latencies.push_back(int64_t(times.start - times.submit) / 1e3);
    zeros += times.end == times.start;
  }
  std::printf("%7.0f %7lu  %-12s %10.2f %10.2f %17.2f %15zu\n", age, micros, idle ? "idle" : "back to back",
              quantile(errors, 0.5), quantile(errors, 0.95), quantile(latencies, 0.5), zeros);
  std::fflush(stdout);
}

int main(int argc, char **argv) {
  std::vector<double> ages{1, 20, 70, 140};
  if (argc > 1) {
    ages.clear();
    std::transform(argv + 1, argv + argc, std::back_inserter(ages), std::atof);
  }

  const auto born = std::chrono::steady_clock::now();
  sycl::queue queue = make_queue(/*in_order=*/true, /*profiling=*/true);
  uint64_t *took = sycl::malloc_device<uint64_t>(COUNT, queue);
  spin(queue, 0, took).wait();

  std::printf("age (s)  kernel  queue         error p50  error p95  start-submit p50  zero durations  (us)\n");
  for (const double age : ages) {
    std::this_thread::sleep_until(born + std::chrono::duration<double>(age));
    measure(queue, took, age, 10, /*idle=*/true);
    measure(queue, took, age, 10, /*idle=*/false);
    measure(queue, took, age, 1, /*idle=*/false);
  }
  sycl::free(took, queue);
}
