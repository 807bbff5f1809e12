// Submits a random mix of commands and tags to four queues, and counts broken ordering rules.
//
//     ordering [COMMANDS [--no-kernels]]
#include <numeric>
#include <random>

#include "common.hpp"

struct Command {
  sycl::event event;
  uint64_t called, returned; // Around the call that submitted it.
  uint64_t waited = UINT64_MAX; // When a wait that covers it returned.
  std::vector<size_t> after;
  Times times{};
};

struct Queue {
  sycl::queue queue;
  std::vector<size_t> fence;  // The last tag or barrier; on an in-order queue, the last command.
  std::vector<size_t> recent; // The commands since the fence.
  std::vector<size_t> unwaited;
};

int main(int argc, char **argv) {
  const size_t count = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 100000;
  const bool kernels = argc <= 2;
  std::mt19937 random(1);
  std::vector<Queue> queues;
  for (const bool in_order : {true, true, false, false})
    queues.push_back({make_queue(in_order, /*profiling=*/true), {}, {}, {}});
  uint64_t *memory = sycl::malloc_device<uint64_t>(4096, queues[0].queue);

  std::vector<Command> commands(count);
  for (size_t index = 0; index < count; index++) {
    Command &command = commands[index];
    Queue &on = queues[random() % queues.size()];
    const unsigned kind = random() % 10;
    const bool fences = kind < 2;
    std::vector<sycl::event> waits;
    while (!fences && index > 0 && random() % 3 == 0) {
      command.after.push_back(index - 1 - random() % std::min<size_t>(index, 8));
      waits.push_back(commands[command.after.back()].event);
    }

    command.called = host_now();
    if (kind == 0)
      command.event = submit_profiling_tag(on.queue);
    else if (kind == 1)
      command.event = on.queue.ext_oneapi_submit_barrier();
    else if (kind < 4)
      command.event = on.queue.copy(memory + 1024, memory + 2048, 1 + random() % 1024, waits);
    else if (kind < 6 || !kernels)
      command.event = on.queue.fill(memory + 3072, index, 1 + random() % 1024, waits);
    else
      command.event = spin(on.queue, random() % 20000, memory, waits);
    command.returned = host_now();

    command.after.insert(command.after.end(), on.fence.begin(), on.fence.end());
    if (fences)
      command.after.insert(command.after.end(), on.recent.begin(), on.recent.end());
    on.recent.push_back(index);
    on.unwaited.push_back(index);
    if (fences || on.queue.is_in_order()) {
      on.fence = {index};
      on.recent.clear();
    }

    if (random() % 100 == 0) {
      command.event.wait();
      command.waited = host_now();
    } else if (random() % 200 == 0) {
      Command &earlier = commands[index - random() % std::min<size_t>(index + 1, 50)];
      earlier.times = times_of(earlier.event);
    } else if (random() % 1000 == 0) {
      on.queue.wait();
      const uint64_t now = host_now();
      for (const size_t done : std::exchange(on.unwaited, {}))
        commands[done].waited = std::min(commands[done].waited, now);
    }
  }

  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  size_t changed = 0, unordered = 0, outside = 0, early = 0, late = 0, links = 0;
  for (const size_t index : order) {
    Command &command = commands[index];
    const Times first = std::exchange(command.times, times_of(command.event));
    changed += first.end != 0 && (first.start != command.times.start || first.end != command.times.end);
  }
  for (const Command &command : commands) {
    const Times &times = command.times;
    unordered += !(0 < times.submit && times.submit <= times.start && times.start <= times.end);
    outside += times.submit < command.called || times.submit > command.returned;
    late += times.end > command.waited;
    links += command.after.size();
    for (const size_t before : command.after)
      early += times.start < commands[before].times.end;
  }
  sycl::free(memory, queues[0].queue);

  std::printf("%zu commands, %zu dependencies\n", count, links);
  std::printf("%8zu without 0 < submit <= start <= end\n", unordered);
  std::printf("%8zu submitted outside their own call\n", outside);
  std::printf("%8zu started before a dependency ended\n", early);
  std::printf("%8zu ended after a wait on them returned\n", late);
  std::printf("%8zu changed between two readings\n", changed);
  return unordered + outside + early + late + changed ? EXIT_FAILURE : EXIT_SUCCESS;
}
