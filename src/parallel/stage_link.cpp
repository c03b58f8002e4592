#include "parallel/stage_link.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <span>

#include "base/error.h"
#include "core/device.h"

namespace trainctl {

namespace {

/// The count of tensors, then for each its number of dimensions (-1 if undefined), its type, whether it needs a
/// gradient, whether it is on a GPU, and its shape.
constexpr std::int64_t header_length = 256;

}  // namespace

dist::Pending StageLink::send(const Tensors& tensors, std::int64_t stage, std::int64_t tag) const {
  std::vector<std::int64_t> layout = {std::ssize(tensors)};
  for (const Tensor& tensor : tensors) {
    layout.push_back(tensor.defined() ? tensor.dim() : -1);
    if (!tensor.defined()) continue;
    layout.insert(layout.end(), {static_cast<std::int64_t>(tensor.scalar_type()), tensor.requires_grad() ? 1 : 0,
                                 tensor.is_cpu() ? 0 : 1});
    layout.insert(layout.end(), tensor.sizes().begin(), tensor.sizes().end());
  }
  if (std::ssize(layout) > header_length) {
    throw Error(ExitCode::bad_recipe, "pipeline: ", tensors.size(),
                " tensors cross a cut, which is too many; use other stages");
  }
  const Tensor header = at::zeros({header_length}, at::kLong);
  std::ranges::copy(layout, header.data_ptr<std::int64_t>());

  std::vector<dist::Pending> sends = {stages_.send(header, static_cast<int>(stage), static_cast<int>(tag))};
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) {
      sends.push_back(stages_.send(tensor.tensor_data().contiguous(), static_cast<int>(stage), static_cast<int>(tag)));
    }
  }
  return [sends] {
    for (const dist::Pending& wait : sends) wait();
  };
}

StageLink::Arrival StageLink::receive(std::int64_t stage, std::int64_t tag) const {
  struct Incoming {
    Tensor buffer;
    at::Device device = at::kCPU;
    bool requires_grad = false;
    dist::Pending wait;
  };
  const Tensor header = at::empty({header_length}, at::kLong);
  stages_.receive(header, static_cast<int>(stage), static_cast<int>(tag))();
  const auto* next = header.const_data_ptr<std::int64_t>();
  std::vector<Incoming> parts(static_cast<std::size_t>(*next++));
  for (Incoming& part : parts) {
    const std::int64_t dimensions = *next++;
    if (dimensions < 0) continue;
    const at::TensorOptions type = static_cast<at::ScalarType>(*next++);
    part.requires_grad = *next++ != 0;
    if (*next++ != 0) part.device = at::Device(at::kCUDA, 0);
    const at::IntArrayRef shape(next, static_cast<std::size_t>(dimensions));
    next += dimensions;
    part.buffer = at::empty(shape, stages_.reaches(part.device) ? type.device(part.device) : type);
    part.wait = stages_.receive(part.buffer, static_cast<int>(stage), static_cast<int>(tag));
  }
  return [parts = std::move(parts)] {
    Tensors tensors(parts.size());
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (!parts[i].buffer.defined()) continue;
      parts[i].wait();
      tensors[i] = moved_to(parts[i].buffer, parts[i].device).requires_grad_(parts[i].requires_grad);
    }
    return tensors;
  };
}

}  // namespace trainctl
