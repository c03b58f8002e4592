#include "kernels/cpu/allocator.h"

#include <c10/core/CPUAllocator.h>
#include <malloc.h>

#include <cstdlib>
#include <limits>
#include <new>

namespace trainctl::kernels {
namespace {

/// LibTorch's allocator calls posix_memalign, which looks for a gap larger than the block that it returns. A freed
/// tensor's place is then too small for the next one of its size, and the heap fills with holes.
class SnugAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t size) override {
    if (size == 0) return {nullptr, nullptr, release, at::kCPU};
    auto* const block = static_cast<unsigned char*>(size <= most_bytes ? std::malloc(size + alignment) : nullptr);
    if (block == nullptr) throw std::bad_alloc();
    const std::size_t margin = alignment - (reinterpret_cast<std::uintptr_t>(block) % alignment);
    unsigned char* const data = block + margin;
    data[-1] = static_cast<unsigned char>(margin);
    c10::profiledCPUMemoryReporter().New(data, size);
    return {data, data, release, at::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t size) const override { default_copy_data(to, from, size); }

 private:
  static constexpr std::size_t alignment = 64;
  static constexpr std::size_t most_bytes = std::numeric_limits<std::ptrdiff_t>::max() - alignment;

  static void release(void* address) {
    if (address == nullptr) return;
    c10::profiledCPUMemoryReporter().Delete(address);
    auto* const data = static_cast<unsigned char*>(address);
    std::free(data - data[-1]);
  }
};

}  // namespace

void reuse_freed_memory() {
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)  // The margins would hide small overruns from the sanitizer.
  // Otherwise glibc hands large blocks back, and the next step pays a page fault for every 4 KiB of them.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_TOP_PAD, 32 << 20);  // The heap grows by many huge pages at once. Those not yet used cost nothing.
  static SnugAllocator allocator;
  c10::SetCPUAllocator(&allocator);
#endif
}

}  // namespace trainctl::kernels
