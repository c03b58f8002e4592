#include "distributed/comm/messages.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>

#include "distributed/comm/collectives.h"

namespace trainctl::dist {

namespace {

template <class Values>
void broadcast(Values& values) {
  const Tensor size = at::scalar_tensor(static_cast<std::int64_t>(values.size()), at::kLong);
  world().broadcast(0, size)();
  values.resize(static_cast<std::size_t>(size.item<std::int64_t>()));
  world().broadcast(
      0, at::from_blob(values.data(), {static_cast<std::int64_t>(values.size() * sizeof values[0])}, at::kByte))();
}

}  // namespace

void share(std::string& bytes) { broadcast(bytes); }

void share(std::vector<std::int64_t>& numbers) { broadcast(numbers); }

std::int64_t shared_number(std::int64_t number) {
  std::vector numbers = {number};
  share(numbers);
  return numbers[0];
}

std::vector<std::string> all_gather_bytes(const std::string& bytes) {
  const Tensor sizes = all_gather_nograd(at::scalar_tensor(static_cast<std::int64_t>(bytes.size()), at::kLong));
  std::string padded = bytes;
  padded.resize(static_cast<std::size_t>(sizes.max().item<std::int64_t>()));
  std::vector<std::string> all;
  for (const Tensor& part : world().all_gather(at::from_blob(padded.data(), {std::ssize(padded)}, at::kByte))) {
    all.emplace_back(static_cast<const char*>(part.const_data_ptr()), sizes[std::ssize(all)].item<std::int64_t>());
  }
  return all;
}

bool on_any_rank(bool holds) {
  return world().size() == 1 ? holds : all_reduce_sum_nograd(at::scalar_tensor(holds, at::kBool)).item<bool>();
}

}  // namespace trainctl::dist
