// The SYCL contestant of urtick-bench. It reads a line of words, launches empty kernels as they say,
// and prints the microseconds for each:
//
//     in-order, profiled   the queue's properties
//     read                 keep the events, and then read their submit, start and end times
//     alone                count only that reading
//     once, long           one kernel or 25,000, in place of 5,000
#include <iostream>
#include <optional>
#include <string>

#include "common.hpp"

double one_round(sycl::queue &queue, size_t count, bool read, bool alone) {
  std::vector<sycl::event> events;
  events.reserve(read ? count : 0);
  const uint64_t begin = host_now();
  for (size_t i = 0; i < count; i++) {
    sycl::event event = queue.single_task([] {});
    if (read)
      events.push_back(std::move(event));
  }
  queue.wait();
  const uint64_t drained = host_now();
  std::for_each(events.begin(), events.end(), times_of);
  return (host_now() - (alone ? drained : begin)) / 1e3 / count;
}

int main() {
  std::optional<sycl::queue> queue;
  for (std::string line, last; std::getline(std::cin, line); last = line) {
    const auto has = [&](const char *word) { return line.find(word) != std::string::npos; };
    // As most programs do, it has one queue at a time.
    if (line != last) {
      queue.reset();
      queue = make_queue(has("in-order"), has("profiled"));
    }
    // This wakes the device, and gives it to this process.
    double cost = one_round(*queue, has("once") ? 1 : 100, false, false);
    if (!has("once"))
      cost = one_round(*queue, has("long") ? 25000 : 5000, has("read"), has("alone"));
    std::cout << cost << std::endl;
  }
}
