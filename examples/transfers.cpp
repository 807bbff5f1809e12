// Copies, fills, barriers, tags and host tasks. It has no kernel, so it runs on the host device too.
#include <array>
#include <numeric>

#include "common.hpp"

int main() {
  constexpr size_t count = 1 << 16;
  Checks check;
  std::vector<int> numbers(count), result(count);
  std::iota(numbers.begin(), numbers.end(), 0);

  for (const bool in_order : {true, false}) {
    sycl::queue queue = make_queue(in_order, /*profiling=*/true);
    std::printf("%s, %s\n", queue.get_device().get_info<sycl::info::device::name>().c_str(),
                in_order ? "in order" : "out of order");
    int *device = sycl::malloc_device<int>(count, queue);
    int *host = sycl::malloc_host<int>(count, queue);
    int *shared = sycl::malloc_shared<int>(count, queue);
    check("each pointer knows its kind",
          get_pointer_type(device + 1, queue.get_context()) == sycl::usm::alloc::device &&
              get_pointer_type(host, queue.get_context()) == sycl::usm::alloc::host &&
              get_pointer_type(shared, queue.get_context()) == sycl::usm::alloc::shared &&
              get_pointer_type(numbers.data(), queue.get_context()) == sycl::usm::alloc::unknown);

    const uint64_t before = host_now();
    const sycl::event tag = submit_profiling_tag(queue);
    const sycl::event upload = queue.copy(numbers.data(), device, count);
    const sycl::event fill = queue.fill(shared, 7, count);
    const sycl::event barrier = queue.ext_oneapi_submit_barrier();
    const sycl::event download = queue.copy(device, host, count);
    long sum = 0;
    queue.submit([&](sycl::handler &group) {
      group.depends_on(download);
      group.host_task([&] { sum = std::accumulate(host, host + count, 0L); });
    });
    queue.wait_and_throw();
    const uint64_t after = host_now();

    check("a host task sees the copies", sum == long(count) * (count - 1) / 2);
    check("the fill is whole", std::count(shared, shared + count, 7) == count);
    const Times t = times_of(tag), u = times_of(upload), f = times_of(fill), d = times_of(download);
    check("the tag comes first", t.start == t.end && t.end <= u.start && t.end <= f.start);
    check("the barrier orders the times",
          std::max(u.end, f.end) <= times_of(barrier).end && times_of(barrier).end <= d.start);
    check("the times are the host's", before <= t.submit && d.submit <= d.start && d.end <= after);

    using Wide = std::array<int, 4>;
    queue.fill(reinterpret_cast<Wide *>(device), Wide{1, 2, 1, 4}, count / 4).wait();
    queue.copy(device, result.data(), count).wait();
    check("a wide pattern repeats", result[1] == 2 && result[count - 2] == 1 && result.back() == 4);
    queue.prefetch(shared, count * sizeof(int)).wait();
    for (int *memory : {device, host, shared})
      sycl::free(memory, queue);

    result = numbers;
    {
      sycl::buffer<int, 2> grid(result.data(), {256, 256});
      const std::vector<int> patch(6, -1);
      queue.submit([&](sycl::handler &group) {
        group.copy(patch.data(), sycl::accessor(grid, group, sycl::range(2, 3), sycl::id(10, 20)));
      });
      const sycl::host_accessor view(grid, sycl::read_only);
      check("a rectangle of a buffer is written", view[11][22] == -1 && view[11][23] == 11 * 256 + 23);
    }
    check("the buffer is written back", std::count(result.begin(), result.end(), -1) == 6);
  }
  return check.status();
}
