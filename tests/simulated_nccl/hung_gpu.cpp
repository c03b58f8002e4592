#include "hung_gpu.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <thread>

#include "../simulated_gpu/driver.h"

namespace trainctl::simulated {
namespace {

struct HungStreams final : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  static c10::Stream only() { return c10::Stream(c10::Stream::DEFAULT, gpu); }

  c10::Device exchangeDevice(c10::Device /*device*/) const override { return gpu; }
  c10::Device getDevice() const override { return gpu; }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override { return only(); }
  c10::Stream getDefaultStream(c10::Device /*device*/) const override { return only(); }
  c10::Stream exchangeStream(c10::Stream /*stream*/) const noexcept override { return only(); }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return false; }
  void synchronizeEvent(void* /*event*/) const override {
    for (;;) std::this_thread::yield();
  }
};

}  // namespace

void hang_gpu() { c10::impl::registerDeviceGuard(c10::kCUDA, new HungStreams); }

}  // namespace trainctl::simulated
