// Heat spreads around a ring from one hot cell. The variable HEAT_STEPS says for how long.
//
// This is the program that `urtick example` prints. It has two common faults, which
// docs/tutorial.md finds and fixes.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include <sycl/sycl.hpp>

constexpr size_t CELLS = 1 << 22;
constexpr int DEFAULT_STEPS = 40000;
constexpr int STEPS_PER_SNAPSHOT = 100;
constexpr float HEAT = 1000;

class Diffuse;

int main() {
  const char *setting = std::getenv("HEAT_STEPS");
  const int steps = setting ? std::atoi(setting) : DEFAULT_STEPS;
  if (steps < 1) {
    std::fprintf(stderr, "HEAT_STEPS must be a positive number\n");
    return 2;
  }
  sycl::queue queue{sycl::property::queue::in_order()};
  std::printf("%s\n", queue.get_device().get_info<sycl::info::device::name>().c_str());

  float *snapshot = new float[CELLS];
  float *now = sycl::malloc_device<float>(CELLS, queue);
  float *next = sycl::malloc_device<float>(CELLS, queue);
  queue.fill(now, 0.0f, CELLS);
  queue.fill(now + CELLS / 2, HEAT, 1);

  for (int step = 1; step <= steps; step++) {
    queue.parallel_for<Diffuse>(CELLS, [now, next](sycl::id<1> cell) {
      const float left = now[(cell + CELLS - 1) % CELLS];
      const float right = now[(cell + 1) % CELLS];
      next[cell] = 0.5f * now[cell] + 0.25f * (left + right);
    });
    queue.wait();
    std::swap(now, next);
    // A real program would draw or save each snapshot.
    if (step % STEPS_PER_SNAPSHOT == 0 || step == steps)
      queue.copy(now, snapshot, CELLS).wait();
  }

  const double theory = HEAT / std::sqrt(M_PI * steps);
  std::printf("the middle has cooled to %.3f, and theory says %.3f\n", snapshot[CELLS / 2], theory);
  sycl::free(now, queue);
  sycl::free(next, queue);
  delete[] snapshot;
}
