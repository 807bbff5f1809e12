// A SYCL graph: recorded once, launched several times without a wait, and updated in between.
#include "common.hpp"

namespace ext = sycl::ext::oneapi::experimental;

constexpr size_t COUNT = 1 << 16;
constexpr uint64_t NANOS = 200'000;

// Records `data = data * 2 + step`, as two kernels with a pause between them.
ext::command_graph<> record(sycl::queue &queue, int *data, int step, uint64_t *took) {
  ext::command_graph graph(queue);
  graph.begin_recording(queue);
  queue.parallel_for(COUNT, [data](sycl::id<1> i) { data[i] *= 2; });
  spin(queue, NANOS, took);
  queue.parallel_for(COUNT, [data, step](sycl::id<1> i) { data[i] += step; });
  graph.end_recording();
  return graph;
}

int main() {
  Checks check;
  sycl::queue queue = make_queue(true, true);
  int *first = sycl::malloc_shared<int>(COUNT, queue), *second = sycl::malloc_shared<int>(COUNT, queue);
  uint64_t *took = sycl::malloc_device<uint64_t>(1, queue);
  queue.fill(first, 1, COUNT);
  queue.fill(second, 1, COUNT).wait();

  auto graph = record(queue, first, 1, took)
                   .finalize({ext::property::graph::updatable{}, ext::property::graph::enable_profiling{}});
  std::vector<sycl::event> launches;
  for (int launch = 0; launch < 3; launch++)
    launches.push_back(queue.ext_oneapi_graph(graph));
  graph.update(record(queue, second, 10, took));
  for (int launch = 0; launch < 2; launch++)
    launches.push_back(queue.ext_oneapi_graph(graph));
  queue.wait();

  check("three launches before the update", std::count(first, first + COUNT, 15) == COUNT);
  check("two after it, with other arguments", std::count(second, second + COUNT, 34) == COUNT);
  bool apart = true;
  uint64_t ended = 0;
  for (const sycl::event &launch : launches) {
    const Times times = times_of(launch);
    apart &= times.submit <= times.start && ended <= times.start && times.end - times.start >= NANOS;
    ended = times.end;
  }
  check("each launch has times of its own", apart);

  for (void *memory : std::initializer_list<void *>{first, second, took})
    sycl::free(memory, queue);
  return check.status();
}
