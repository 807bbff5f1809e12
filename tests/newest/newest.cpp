// What only the newest libsycl has, and a graph, all without kernels.
#include "../../examples/common.hpp"

namespace ext = sycl::ext::oneapi::experimental;

int main() {
  Checks check;
  sycl::queue queue = make_queue(true, false);
  std::printf("%s\n", queue.get_device().get_info<sycl::info::device::name>().c_str());
  constexpr size_t COUNT = 1 << 18;
  int *device = sycl::malloc_device<int>(COUNT, queue), *host = sycl::malloc_host<int>(COUNT, queue);

  ext::command_graph graph(queue);
  graph.begin_recording(queue);
  queue.memset(device, 1, COUNT * sizeof(int));
  queue.copy(device, host, COUNT);
  graph.end_recording();
  queue.ext_oneapi_graph(graph.finalize());
  queue.get_device().ext_oneapi_wait();
  check("a graph runs, and the device is waited for", host[COUNT - 1] == 0x01010101);

  queue.copy(device, host, 1);
  ext::host_task(queue, [host] { host[0] += 1; });
  queue.copy(host, device, 1);
  queue.copy(device, host + 1, 1).wait();
  check("a host task runs in its place", host[1] == 0x01010102);

  const uint64_t called = host_now();
  const Times tag = times_of(submit_profiling_tag(queue));
  check("a tag is one instant",
        called <= tag.submit && tag.submit <= tag.start && tag.start == tag.end && tag.end <= host_now());

  const ext::properties profiled{ext::enable_profiling{}};
  sycl::event begin = ext::make_event(queue.get_context(), profiled);
  sycl::event end = ext::make_event(queue.get_context(), profiled);
  bool ordered = true;
  for (int round = 0; round < 1000; round++) {
    const uint64_t before = host_now();
    ext::enqueue_signal_event(queue, begin);
    ext::memset(queue, device, round, COUNT * sizeof(int));
    ext::enqueue_signal_event(queue, end);
    end.wait();
    const uint64_t from = times_of(begin).end, to = times_of(end).end;
    ordered &= before <= from && from < to && to <= host_now();
  }
  check("reusable events time each round", ordered);

  sycl::free(device, queue);
  sycl::free(host, queue);
  return check.status();
}
