// What an empty kernel, and reading its times, cost through SYCL under two adapters.
//
//     overhead ADAPTER.so BASELINE.so
//
// The adapters take turns, each in a process of its own, so that neither inherits the other's
// streams. Every figure is the median of all rounds, drained, in microseconds for each kernel.
#include <filesystem>
#include <string>

#include "common.hpp"

constexpr size_t KERNELS = 10000;
constexpr int TURNS = 3, ROUNDS = 5;
const std::vector<const char *> ROWS = {
    "in order",     "in order, profiled",     "in order, profiled, events kept",
    "  reading their three times",
    "out of order", "out of order, profiled", "out of order, profiled, events kept",
    "  reading their three times"};

template <typename Work> void report(size_t row, Work work) {
  const uint64_t begin = host_now();
  work();
  std::printf("%zu %f\n", row, (host_now() - begin) / 1e3 / KERNELS);
}

sycl::event empty_kernel(sycl::queue &queue) {
  return queue.single_task([] {});
}

void measure(size_t row, bool in_order) {
  for (const bool profiling : {false, true}) {
    sycl::queue queue = make_queue(in_order, profiling);
    const auto launch = [&] {
      for (size_t i = 0; i < KERNELS; i++)
        empty_kernel(queue);
      queue.wait();
    };
    launch();
    for (int round = 0; round < ROUNDS; round++)
      report(row + profiling, launch);

    for (int round = 0; profiling && round < ROUNDS; round++) {
      std::vector<sycl::event> events;
      events.reserve(KERNELS);
      report(row + 2, [&] {
        for (size_t i = 0; i < KERNELS; i++)
          events.push_back(empty_kernel(queue));
        queue.wait();
      });
      report(row + 3, [&] { std::for_each(events.begin(), events.end(), times_of); });
    }
  }
}

int main(int argc, char **argv) {
  if (argc == 2 && std::string(argv[1]) == "--measure") {
    measure(0, true);
    measure(4, false);
    return EXIT_SUCCESS;
  }
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s ADAPTER.so BASELINE.so\n", argv[0]);
    return EXIT_FAILURE;
  }

  setenv("OVERHEAD_PROGRAM", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);
  std::vector<std::vector<double>> costs[2]{{ROWS.size(), std::vector<double>()},
                                            {ROWS.size(), std::vector<double>()}};
  for (int turn = 0; turn < 2 * TURNS; turn++) {
    setenv("UR_ADAPTERS_FORCE_LOAD", argv[1 + turn % 2], 1);
    FILE *child = popen("\"$OVERHEAD_PROGRAM\" --measure", "r");
    size_t row;
    double cost;
    while (child && std::fscanf(child, "%zu %lf", &row, &cost) == 2)
      costs[turn % 2].at(row).push_back(cost);
    if (!child || pclose(child) != 0) {
      std::fprintf(stderr, "the run under %s failed\n", argv[1 + turn % 2]);
      return EXIT_FAILURE;
    }
  }

  std::printf("%-36s %20s %20s  ratio\n", "us for each kernel (min-max)", "adapter", "baseline");
  for (size_t row = 0; row < ROWS.size(); row++) {
    std::printf("%-36s", ROWS[row]);
    for (const auto &side : costs)
      std::printf("  %5.2f (%5.2f-%5.2f)", quantile(side[row], 0.5), quantile(side[row], 0),
                  quantile(side[row], 1));
    std::printf("   %.2f\n", quantile(costs[0][row], 0.5) / quantile(costs[1][row], 0.5));
  }
}
