// Launches kernels whose dispatch packets and times tests/hip.rs checks. Each line that it prints
// is a command's name, the host's times around its call, and its submit, start and end times.
#include "../examples/common.hpp"

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

class Shaped;
class Plain;

int main() {
  sycl::queue queue = make_queue(true, true), other = make_queue(true, true);
  unsigned *out = sycl::malloc_device<unsigned>(4096, queue);
  const auto plain = [out](sycl::queue &on) { return on.single_task<Plain>([out] { *out = 1; }); };
  // These load the program and make the streams.
  plain(other).wait();
  plain(queue).wait();

  struct Call {
    const char *name;
    uint64_t called;
    sycl::event event;
    uint64_t returned;
  };
  const auto shaped = [&] {
    return queue.submit([&](sycl::handler &group) {
      unsigned value = 0xC0FFEE;
      sycl::local_accessor<char> bytes(3, group);
      sycl::local_accessor<double> doubles(100, group);
      group.parallel_for<Shaped>(sycl::nd_range<2>({6, 128}, {2, 64}, {1000, 77}), [=](sycl::nd_item<2> item) {
        bytes[item.get_local_id(0)] = 1;
        doubles[item.get_local_id(1)] = 2;
        sycl::group_barrier(item.get_group());
        out[item.get_global_id(0) + item.get_global_id(1)] = value + bytes[1] + doubles[7];
      });
    });
  };
  // A braced list is evaluated in order.
  const Call calls[] = {
      {"shaped", host_now(), shaped(), host_now()},
      {"behind", host_now(), plain(queue), host_now()},
      {"tag-behind", host_now(), submit_profiling_tag(queue), host_now()},
      {"beside", host_now(), plain(other), host_now()},
      {"tag-beside", host_now(), submit_profiling_tag(other), host_now()},
  };
  for (const Call &call : calls) {
    const Times times = times_of(call.event);
    std::printf("%s %lu %lu %lu %lu %lu\n", call.name, call.called, call.returned, times.submit, times.start, times.end);
  }
  std::printf("out %lu\n", reinterpret_cast<uintptr_t>(out));
  sycl::free(out, queue);
}
