#include "core/device_memory.h"

#include <c10/core/CachingDeviceAllocator.h>

namespace trainctl {

Metrics gpu_memory() {
  auto* allocator = dynamic_cast<c10::DeviceAllocator*>(c10::GetAllocator(c10::kCUDA));
  if (allocator == nullptr) return {};
  const c10::CachingDeviceAllocator::DeviceStats stats = allocator->getDeviceStats(0);
  constexpr auto all = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return {{"alloc_requests", stats.allocation[all].allocated},
          {"free_requests", stats.allocation[all].freed},
          {"allocated_mem", stats.allocated_bytes[all].allocated},
          {"active_mem", stats.active_bytes[all].current},
          {"inactive_mem", stats.inactive_split_bytes[all].current},
          {"reserved_mem", stats.reserved_bytes[all].current},
          {"alloc_retries", stats.num_alloc_retries}};
}

}  // namespace trainctl
