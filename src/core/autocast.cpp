#include "core/autocast.h"

#include <ATen/autocast_mode.h>

namespace trainctl {
namespace {

void set_type(at::DeviceType device, at::ScalarType type) {
  at::autocast::set_autocast_enabled(device, type != at::kFloat);
  if (type == at::kFloat) return;
  at::autocast::set_autocast_dtype(device, type);
  // The cache would keep weights from before the optimizer's step.
  at::autocast::set_autocast_cache_enabled(false);
}

}  // namespace

Autocast::Autocast(at::DeviceType device, at::ScalarType lower_type) : device_(device), outer_type_(type_on(device)) {
  set_type(device, lower_type);
}

Autocast::~Autocast() { set_type(device_, outer_type_); }

at::ScalarType Autocast::type_on(at::DeviceType device) {
  return at::autocast::is_autocast_enabled(device) ? at::autocast::get_autocast_dtype(device) : at::kFloat;
}

std::optional<at::ScalarType> Autocast::gpu_matmul_type(at::Device device) {
  if (device.is_cpu() || has_lists || type_on(device.type()) == at::kFloat) return std::nullopt;
  return type_on(device.type());
}

}  // namespace trainctl
