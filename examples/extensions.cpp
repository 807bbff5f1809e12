// Extensions that need the adapter's help: each is used once, and its result checked.
#include "common.hpp"

#include <sycl/ext/oneapi/experimental/async_alloc/async_alloc.hpp>
#include <sycl/ext/oneapi/experimental/async_alloc/memory_pool.hpp>

namespace ext = sycl::ext::oneapi::experimental;

class Rooted;
class Linked;

ext::device_global<int, decltype(ext::properties{ext::device_image_scope})> counter;

int main() {
  Checks check;
  sycl::queue queue = make_queue(true, false);
  const sycl::context context = queue.get_context();
  const sycl::device device = queue.get_device();
  int *out = sycl::malloc_shared<int>(1 << 20, queue);

  queue.submit([&](sycl::handler &handler) {
    ext::launch_config config(sycl::nd_range<1>(64, 64),
                              ext::properties{ext::work_group_scratch_size(64 * sizeof(int))});
    ext::nd_launch(handler, config, [out](sycl::nd_item<1> item) {
      int *scratch = static_cast<int *>(ext::get_work_group_scratch_memory());
      const size_t i = item.get_local_id(0);
      scratch[i] = i;
      sycl::group_barrier(item.get_group());
      out[i] = scratch[63 - i];
    });
  });
  queue.wait();
  check("scratch memory is shared by a work-group", out[0] == 63 && out[63] == 0);

  const sycl::kernel rooted =
      sycl::get_kernel_bundle<Rooted, sycl::bundle_state::executable>(context, {device}).get_kernel<Rooted>();
  const size_t groups = rooted.ext_oneapi_get_info<ext::info::kernel_queue_specific::max_num_work_groups>(
      queue, sycl::range<1>(256), 0);
  ext::launch_config together(sycl::nd_range<1>(groups * 256, 256), ext::properties{ext::use_root_sync});
  ext::nd_launch<Rooted>(queue, together, [out](sycl::nd_item<1> item) { out[item.get_global_id(0)] = 5; });
  queue.wait();
  check("a cooperative launch fills the device", groups > 0 && out[groups * 256 - 1] == 5);

  ext::memory_pool pool(context, device, sycl::usm::alloc::device);
  for (int round = 1; round <= 2; round++) {
    int *ordered = static_cast<int *>(ext::async_malloc_from_pool(queue, 32 << 20, pool));
    queue.fill(ordered, round, 1);
    queue.copy(ordered, out + round, 1);
    ext::async_free(queue, ordered);
  }
  queue.wait();
  check("memory is allocated in the queue's order",
        out[1] == 1 && out[2] == 2 && pool.get_used_size_current() == 0);

  const size_t page = ext::get_mem_granularity(device, context);
  const uintptr_t reserved = ext::reserve_virtual_mem(page, context);
  ext::physical_mem physical(device, context, page);
  int *mapped = static_cast<int *>(physical.map(reserved, page, ext::address_access_mode::read_write));
  queue.single_task([mapped] { *mapped = 9; });
  queue.copy(mapped, out, 1).wait();
  ext::unmap(mapped, page, context);
  ext::free_virtual_mem(reserved, page, context);
  check("virtual memory is mapped", out[0] == 9);

  queue.copy(out, counter, 1);
  queue.single_task([] { counter.get() += 1; });
  queue.copy(counter, out + 1, 1).wait();
  check("a device global is written and read", out[1] == 10);

  const auto input = sycl::get_kernel_bundle<sycl::bundle_state::input>(context, {device},
                                                                        {sycl::get_kernel_id<Linked>()});
  const auto linked = sycl::link(sycl::compile(input));
  queue.submit([&](sycl::handler &handler) {
    handler.use_kernel_bundle(linked);
    handler.single_task<Linked>([out] { *out = 11; });
  });
  queue.wait();
  check("a linked kernel runs", out[0] == 11);

  sycl::free(out, queue);
  return check.status();
}
