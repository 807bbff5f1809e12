// What an empty kernel, and reading its times, cost through SYCL under two adapters.
//
//     overhead ADAPTER.so BASELINE.so
//
// Each adapter has a process of its own, so that neither inherits the other's streams. They take
// turns on one processor, round by round, so that both meet the same state of the machine. A round
// is 5,000 kernels, drained. The ratio is the median over all pairs of rounds.
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "common.hpp"

constexpr size_t KERNELS = 5000;
constexpr int PROCESSES = 5, ROUNDS = 9;

struct Work {
  const char *name;
  bool in_order, profiling, keep_events;
};
constexpr Work WORKS[] = {
    {"in order", true, false, false},
    {"in order, profiled", true, true, false},
    {"in order, profiled, events kept", true, true, true},
    {"out of order", false, false, false},
    {"out of order, profiled", false, true, false},
    {"out of order, profiled, events kept", false, true, true},
};

// Microseconds for each kernel: to launch it, and to read its submit, start and end times.
using Costs = std::array<double, 2>;

Costs one_round(sycl::queue &queue, bool keep_events) {
  std::vector<sycl::event> events;
  events.reserve(KERNELS);
  const uint64_t begin = host_now();
  for (size_t i = 0; i < KERNELS; i++) {
    sycl::event event = queue.single_task([] {});
    if (keep_events)
      events.push_back(std::move(event));
  }
  queue.wait();
  const uint64_t drained = host_now();
  std::for_each(events.begin(), events.end(), times_of);
  return {(drained - begin) / 1e3 / KERNELS, (host_now() - drained) / 1e3 / KERNELS};
}

// A process that runs a round of whichever work it is told to.
class Runner {
  int line;
  pid_t child;

  static void serve(int line, int processor) {
    std::vector<sycl::queue> queues;
    for (const Work &work : WORKS)
      one_round(queues.emplace_back(make_queue(work.in_order, work.profiling)), work.keep_events);
    cpu_set_t only{};
    CPU_SET(processor, &only);
    sched_setaffinity(0, sizeof only, &only);
    for (size_t index; recv(line, &index, sizeof index, 0) > 0;) {
      const Costs costs = one_round(queues[index], WORKS[index].keep_events);
      send(line, &costs, sizeof costs, 0);
    }
  }

public:
  Runner(const char *adapter, int processor) {
    int ends[2];
    std::fflush(stdout);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0 || (child = fork()) < 0) {
      std::perror("overhead");
      std::exit(EXIT_FAILURE);
    }
    line = ends[child == 0];
    close(ends[child != 0]);
    if (child == 0) {
      setenv("UR_ADAPTERS_FORCE_LOAD", adapter, 1);
      serve(line, processor);
      std::exit(EXIT_SUCCESS);
    }
    run(0);
  }

  ~Runner() {
    shutdown(line, SHUT_RDWR);
    close(line);
    waitpid(child, nullptr, 0);
  }

  Costs run(size_t index) const {
    Costs costs;
    if (send(line, &index, sizeof index, MSG_NOSIGNAL) < 0 || recv(line, &costs, sizeof costs, 0) <= 0) {
      std::fprintf(stderr, "overhead: an adapter's process failed\n");
      std::exit(EXIT_FAILURE);
    }
    return costs;
  }
};

void print(const char *name, const std::vector<std::array<Costs, 2>> &rounds, size_t part) {
  std::vector<double> ours, theirs, ratios;
  for (const auto &[adapter, baseline] : rounds) {
    ours.push_back(adapter[part]);
    theirs.push_back(baseline[part]);
    ratios.push_back(adapter[part] / baseline[part]);
  }
  std::printf("%-36s %8.2f %9.2f %7.2f  %.2f-%.2f\n", name, quantile(ours, 0.5), quantile(theirs, 0.5),
              quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75));
}

int main(int argc, char **argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s ADAPTER.so BASELINE.so\n", argv[0]);
    return EXIT_FAILURE;
  }
  std::vector<std::array<Costs, 2>> rounds[std::size(WORKS)];
  for (int process = 0; process < PROCESSES; process++) {
    const int processor = sched_getcpu();
    const Runner adapter(argv[1], processor), baseline(argv[2], processor);
    for (size_t index = 0; index < std::size(WORKS); index++)
      for (int round = 0; round < ROUNDS; round++)
        rounds[index].push_back({adapter.run(index), baseline.run(index)});
  }

  std::printf("%-36s %8s %9s %7s  %s\n", "us for each kernel", "adapter", "baseline", "ratio", "quartiles");
  for (size_t index = 0; index < std::size(WORKS); index++) {
    print(WORKS[index].name, rounds[index], 0);
    if (WORKS[index].keep_events)
      print("  reading their three times", rounds[index], 1);
  }
}
