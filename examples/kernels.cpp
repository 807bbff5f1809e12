// The ways in which SYCL hands work and data to a kernel, each with its result checked.
#include <numeric>

#include "common.hpp"

int main() {
  constexpr size_t count = 1 << 16;
  Checks check;
  sycl::queue queue;
  int *data = sycl::malloc_shared<int>(count, queue);
  const auto all = [data](size_t size, auto expected) {
    for (size_t i = 0; i < size; i++)
      if (data[i] != int(expected(i)))
        return false;
    return true;
  };

  struct Line {
    char slope;
    double intercept;
  };
  const Line line{3, 5.0};
  queue.parallel_for(1009, [=](sycl::id<1> i) { data[i] = line.slope * i[0] + line.intercept; }).wait();
  check("values and pointers, over a prime range", all(1009, [](size_t i) { return 3 * i + 5; }));

  queue.parallel_for(sycl::range<3>(5, 6, 70), [=](sycl::item<3> item) {
    data[item.get_linear_id()] = item[0] * 10000 + item[1] * 100 + item[2];
  }).wait();
  check("three dimensions",
        all(2100, [](size_t i) { return i / 420 * 10000 + i / 70 % 6 * 100 + i % 70; }));

#pragma clang diagnostic ignored "-Wdeprecated-declarations"
  queue.parallel_for(sycl::nd_range<2>({4, 8}, {2, 4}, {100, 7}), [=](sycl::nd_item<2> item) {
    const sycl::id<2> id = item.get_global_id();
    data[(id[0] - 100) * 8 + id[1] - 7] = id[0] * 1000 + id[1];
  }).wait();
  check("a global offset", all(32, [](size_t i) { return (100 + i / 8) * 1000 + 7 + i % 8; }));

  // 60 KiB of it, which is more than CUDA grants unasked.
  queue.submit([&](sycl::handler &group) {
    sycl::local_accessor<char> odd(3, group);
    sycl::local_accessor<double> tile(7680, group);
    group.parallel_for(sycl::nd_range<1>(count, 128), [=](sycl::nd_item<1> item) {
      const size_t own = item.get_local_id(0);
      tile[own * 60] = item.get_global_id(0);
      if (own < 3)
        odd[own] = own;
      sycl::group_barrier(item.get_group());
      data[item.get_global_id(0)] = tile[(127 - own) * 60] + odd[2];
    });
  }).wait();
  check("local memory", all(count, [](size_t i) { return (i ^ 127) + 2; }));

  queue.parallel_for(sycl::nd_range<2>({8, 32}, {4, 16}),
                     [=](sycl::nd_item<2> item) [[sycl::reqd_work_group_size(4, 16)]] {
    data[item.get_global_linear_id()] = item.get_local_range(1);
  }).wait();
  check("a required work-group size", all(256, [](size_t) { return 16; }));

  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  long sum = 0;
  {
    sycl::buffer<int> whole(numbers);
    sycl::buffer<int> half(whole, count / 2, count / 2);
    sycl::buffer<long> total(&sum, 1);
    queue.submit([&](sycl::handler &group) {
      sycl::accessor part(half, group);
      group.parallel_for(count / 2, [=](sycl::id<1> i) { part[i] = 1; });
    });
    queue.submit([&](sycl::handler &group) {
      sycl::accessor values(whole, group, sycl::read_only);
      group.parallel_for(count, sycl::reduction(total, group, sycl::plus<>()),
                         [=](sycl::id<1> i, auto &partial) { partial += values[i]; });
    });
  }
  check("buffers, a sub-buffer and a reduction", sum == long(count / 2) * (count / 2 + 1) / 2);

  bool refused = false;
  try {
    queue.parallel_for(sycl::nd_range<1>(4096, 4096), [=](sycl::nd_item<1>) { data[0] = 0; }).wait();
  } catch (const sycl::exception &error) {
    refused = error.code() == sycl::errc::nd_range;
  }
  check("a work-group that is too large is refused", refused);
  queue.single_task([=] { data[0] = 42; }).wait();
  check("and the queue still works", data[0] == 42);

  sycl::free(data, queue);
  return check.status();
}
