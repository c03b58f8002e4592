#include "distributed/comm/collectives.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "kernels/autograd.h"

namespace trainctl::dist {

namespace {

Tensor with_rows(const Tensor& x) { return x.dim() == 0 ? x.unsqueeze(0) : x; }

std::vector<Tensor> parts_of(const Tensor& x, const Group& group) {
  const Tensor dense = with_rows(x.tensor_data()).contiguous();
  // As bytes, so that every type travels.
  std::vector<Tensor> parts = group.all_gather(dense.flatten().view(at::kByte));
  for (Tensor& part : parts) part = part.view(dense.scalar_type()).view(dense.sizes());
  return parts;
}

}  // namespace

Tensor all_gather_nograd(const Tensor& x, std::int64_t batch_dim, const Group& group) {
  return at::cat(parts_of(x, group), batch_dim);
}

Tensor all_gather_grad(const Tensor& x, std::int64_t batch_dim, const Group& group) {
  return kernels::with_gradient("trainctl::all_gather_backward", all_gather_nograd(x, batch_dim, group), {x},
                                [group, batch_dim, shape = x.sizes().vec()](const Tensor& grad) -> Tensors {
                                  return {all_reduce_sum_nograd(grad, group)
                                              .chunk(group.size(), batch_dim)
                                              .at(static_cast<std::size_t>(group.rank()))
                                              .reshape(shape)};
                                });
}

Tensor all_gather_nograd_clipped(const Tensor& x, std::optional<std::int64_t> max_length, std::int64_t batch_dim) {
  const std::int64_t axis = c10::maybe_wrap_dim(batch_dim, x.dim());
  return at::stack(parts_of(x, world()), axis + 1).flatten(axis, axis + 1).slice(axis, 0, max_length);
}

Tensor all_reduce_sum_nograd(const Tensor& x, const Group& group) {
  const bool is_narrow = x.scalar_type() == at::kBool || x.scalar_type() == at::kBFloat16;
  const Tensor total = x.tensor_data().to(is_narrow ? at::kFloat : x.scalar_type(), false, true).contiguous();
  group.all_reduce(total)();
  return total.to(x.scalar_type());
}

Tensor all_reduce_sum_grad(const Tensor& x, const Group& group) {
  return kernels::with_gradient(
      "trainctl::all_reduce_backward", all_reduce_sum_nograd(x, group), {x},
      [group](const Tensor& grad) -> Tensors { return {all_reduce_sum_nograd(grad, group)}; });
}

Tensor all_reduce_mean_grad(const Tensor& x, const Group& group) {
  return all_reduce_sum_grad(group.size() == 1 ? x : x.div(group.size()), group);
}

Tensor all_reduce_mean_nograd(const Tensor& x, const Group& group) {
  return all_reduce_mean_grad(x.tensor_data(), group);
}

}  // namespace trainctl::dist
