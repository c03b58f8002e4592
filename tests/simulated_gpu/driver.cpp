#include "driver.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace trainctl::simulated {
namespace {

std::vector<std::size_t> numbers_in(const char* variable) {
  const char* text = std::getenv(variable);
  std::istringstream list(text != nullptr ? text : "");
  std::vector<std::size_t> numbers;
  for (std::string item; std::getline(list, item, ',');) numbers.push_back(std::stoull(item));
  return numbers;
}

/// Like CUDA, it reads the variables once, and does not survive a fork.
const std::vector<std::size_t>& visible_gpus() {
  static const pid_t starter = ::getpid();
  static const std::vector<std::size_t> ids = [] {
    const std::vector<std::size_t> count = numbers_in("SIMULATED_GPU_COUNT");
    const std::size_t present = count.empty() ? 2 : count[0];
    std::vector<std::size_t> visible = numbers_in("CUDA_VISIBLE_DEVICES");
    while (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr && visible.size() < present) {
      visible.push_back(visible.size());
    }
    std::erase_if(visible, [&](std::size_t id) { return id >= present; });
    return visible;
  }();
  if (starter != ::getpid()) std::abort();
  return ids;
}

std::atomic<std::size_t>& bytes_used() {
  static std::atomic<std::size_t> bytes;
  return bytes;
}

struct Block {
  c10::DataPtr memory;
  std::size_t bytes;
};

template <class Base>
struct HostBackedAllocator : Base {
  void copy_data(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }
};

struct GpuAllocator final : HostBackedAllocator<c10::DeviceAllocator> {
  c10::DataPtr allocate(std::size_t bytes) override { return adopt(c10::GetCPUAllocator()->allocate(bytes), bytes); }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex /*device*/) override {
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.active_bytes[0].current = static_cast<std::int64_t>(bytes_used());
    return stats;
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& /*memory*/, c10::Stream /*stream*/) override {}
  void resetAccumulatedStats(c10::DeviceIndex /*device*/) override {}
  void resetPeakStats(c10::DeviceIndex /*device*/) override {}
};

struct PinnedAllocator final : HostBackedAllocator<c10::Allocator> {
  static PinnedAllocator& instance() {
    static auto* allocator = new PinnedAllocator;
    return *allocator;
  }
  static void release(void* data) {
    const std::scoped_lock lock(instance().mutex);
    instance().blocks.erase(data);
    c10::GetCPUAllocator()->raw_deallocate(data);
  }
  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = c10::GetCPUAllocator()->raw_allocate(bytes);
    const std::scoped_lock lock(mutex);
    blocks.insert(data);
    return {data, data, &release, c10::kCPU};
  }

  std::mutex mutex;
  std::set<const void*> blocks;
};

struct Hooks final : at::CUDAHooksInterface {
  explicit Hooks(at::CUDAHooksArgs /*none*/) {}

  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return hasCUDA(); }
  bool hasCUDA() const override { return deviceCount() > 0; }
  c10::DeviceIndex deviceCount() const override { return static_cast<c10::DeviceIndex>(visible_gpus().size()); }
  bool hasPrimaryContext(c10::DeviceIndex index) const override { return index == 0; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &PinnedAllocator::instance(); }
  c10::Allocator* getCUDADeviceAllocator() const override { return &gpu_allocator(); }
  bool supportsBFloat16ConvolutionWithCuDNNv8() const override { return is_ampere(); }
  long versionCuDNN() const override { return 0; }
};

/// All work is done at once, so streams and events have nothing to order.
struct Streams final : c10::impl::DeviceGuardImplInterface {
  static c10::Stream only() { return c10::Stream(c10::Stream::DEFAULT, gpu); }

  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return gpu; }
  c10::Device getDevice() const override { return gpu; }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Stream getStream(c10::Device /*device*/) const override { return only(); }
  c10::Stream getDefaultStream(c10::Device /*device*/) const override { return only(); }
  c10::Stream getStreamFromGlobalPool(c10::Device /*device*/, bool /*is_urgent*/) const override { return only(); }
  c10::Stream exchangeStream(c10::Stream /*stream*/) const override { return only(); }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
  void synchronizeEvent(void* /*event*/) const override { note("event"); }
  void synchronizeStream(const c10::Stream& /*stream*/) const override { note("wait stream"); }
};

__attribute__((constructor)) void plug_in_driver() {
  at::CUDAHooksRegistry()->Register("CUDAHooks", [](at::CUDAHooksArgs none) { return std::make_unique<Hooks>(none); });
  c10::impl::registerDeviceGuard(c10::kCUDA, new Streams);
  c10::SetAllocator(c10::kCUDA, &gpu_allocator());
}

}  // namespace

c10::DataPtr adopt(c10::DataPtr memory, std::size_t bytes) {
  static const std::vector<std::size_t> limits = numbers_in("SIMULATED_GPU_BYTES");
  TORCH_CHECK_WITH(OutOfMemoryError, limits.empty() || bytes_used() + bytes <= limits.at(visible_gpus().at(0)),
                   "CUDA is full");
  bytes_used() += bytes;
  void* data = memory.get();
  const auto release = [](void* context) {
    const std::unique_ptr<Block> block(static_cast<Block*>(context));
    bytes_used() -= block->bytes;
  };
  return {data, new Block{std::move(memory), bytes}, release, gpu};
}

c10::Allocator& gpu_allocator() {
  static auto* allocator = new GpuAllocator;
  return *allocator;
}

bool is_pinned(const void* data) {
  PinnedAllocator& allocator = PinnedAllocator::instance();
  const std::scoped_lock lock(allocator.mutex);
  return allocator.blocks.contains(data);
}

bool is_ampere() {
  static const std::vector<std::size_t> majors = numbers_in("SIMULATED_GPU_MAJOR");
  return majors.empty() || majors.at(visible_gpus().at(0)) >= 8;
}

void note(std::string_view line) {
  static const char* path = std::getenv("SIMULATED_GPU_LOG");
  if (path == nullptr) return;
  static const int file = ::open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
  const std::string whole = std::string(line) + '\n';
  TORCH_CHECK(::write(file, whole.data(), whole.size()) > 0, "cannot write ", path);
}

}  // namespace trainctl::simulated
