// Times a kernel in both of SYCL's ways: by its event, and between two profiling tags.
#include "common.hpp"

int main() {
  constexpr size_t count = 1 << 20;
  sycl::queue queue = make_queue(/*in_order=*/true, /*profiling=*/true);
  std::printf("%s, timer step %zu ns\n",
              queue.get_device().get_info<sycl::info::device::name>().c_str(),
              queue.get_device().get_info<sycl::info::device::profiling_timer_resolution>());
  float *values = sycl::malloc_device<float>(count, queue);
  const auto roots = [values](sycl::id<1> i) { values[i] = sycl::sqrt(float(i[0])); };
  queue.parallel_for(count, roots).wait(); // The first launch loads the program.

  const sycl::event before = submit_profiling_tag(queue);
  const sycl::event kernel = queue.parallel_for(count, roots);
  const sycl::event after = submit_profiling_tag(queue);

  const Times times = times_of(kernel);
  const uint64_t first = times_of(before).end, last = times_of(after).end;
  std::printf("the kernel waited %.1f us and ran %.1f us; the tags are %.1f us apart\n",
              (times.start - times.submit) / 1e3, (times.end - times.start) / 1e3,
              (last - first) / 1e3);
  sycl::free(values, queue);

  Checks check;
  check("submit <= start <= end", times.submit <= times.start && times.start <= times.end);
  check("the tags enclose the kernel", first <= times.start && times.end <= last);
  return check.status();
}
