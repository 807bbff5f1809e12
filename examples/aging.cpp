// How well 10 us kernels on an idle queue are timed as the process grows older. The truth is what
// each kernel reads from the GPU's own timer.
//
//     aging [AGE_IN_SECONDS...]
#include <thread>

#include "common.hpp"

int main(int argc, char **argv) {
  constexpr size_t count = 3000;
  std::vector<double> ages{1, 20, 70, 140};
  if (argc > 1) {
    ages.clear();
    std::transform(argv + 1, argv + argc, std::back_inserter(ages), std::atof);
  }

  const auto born = std::chrono::steady_clock::now();
  sycl::queue queue = make_queue(/*in_order=*/true, /*profiling=*/true);
  uint64_t *took = sycl::malloc_device<uint64_t>(count, queue);
  spin(queue, 10000, took).wait();

  std::printf("age (s)  error p50  error p95  start-submit p50  zero durations   (us)\n");
  for (const double age : ages) {
    std::this_thread::sleep_until(born + std::chrono::duration<double>(age));
    std::vector<sycl::event> events;
    for (size_t i = 0; i < count; i++)
      events.emplace_back(spin(queue, 10000, took + i)).wait();
    std::vector<uint64_t> truth(count);
    queue.copy(took, truth.data(), count).wait();

    std::vector<double> errors, latencies;
    size_t zeros = 0;
    for (size_t i = 0; i < count; i++) {
      const Times times = times_of(events[i]);
      errors.push_back(std::abs(int64_t(times.end - times.start - truth[i])) / 1e3);
      latencies.push_back(int64_t(times.start - times.submit) / 1e3);
      zeros += times.end == times.start;
    }
    std::printf("%7.0f %10.2f %10.2f %17.2f %15zu\n", age, quantile(errors, 0.5),
                quantile(errors, 0.95), quantile(latencies, 0.5), zeros);
  }
  sycl::free(took, queue);
}
