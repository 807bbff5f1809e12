// A library that passes for a loader, and that the probe cannot examine. It is compiled with FAULT
// defined as what goes wrong in the probe's process. In any other it asks its adapter for a table.
#include <cstdio>
#include <cstdlib>

#include <dlfcn.h>
#include <unistd.h>

extern "C" int urLoaderInit(unsigned, void *) {
  if (std::getenv("URTICK_PROBED_LOADER")) {
    FAULT;
  }
  void *adapter = dlopen(std::getenv("UR_ADAPTERS_FORCE_LOAD"), RTLD_NOW);
  const auto getter = reinterpret_cast<int (*)(unsigned, void *)>(dlsym(adapter, "urGetAdapterProcAddrTable"));
  void *table[64] = {};
  const bool is_refused = getter(12, table) != 0 && table[0] == nullptr;
  return is_refused ? 0 : 1;
}

extern "C" int urAdapterGet(unsigned, void *, unsigned *) { return 0; }

// Reads its arguments as a real loader does on aarch64, where a struct is passed by its address.
extern "C" int urEnqueueMemBufferCopyRect(void *, void *, void *, const int *source_origin,
                                          const int *destination_origin, const int *region) {
  return *source_origin + *destination_origin + *region;
}
