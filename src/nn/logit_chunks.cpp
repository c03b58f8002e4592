#include "nn/logit_chunks.h"

#include <ATen/ops/cat.h>

#include "core/autocast.h"
#include "core/model.h"
#include "kernels/autograd.h"
#include "nn/recompute.h"

namespace trainctl {

// The logits of a batch can outweigh all its other activations. A sum of losses has a gradient that is known, up to one
// factor, as soon as a chunk has been scored. So each chunk runs backward at once, and its logits are dropped, at no
// cost in arithmetic (as in Liger's fused linear cross-entropy; Hsu and others, 2024). For any other result, the
// backward pass makes each chunk's logits again.

namespace {

void add_to(Tensor& sum, const Tensor& term) {
  if (term.defined()) sum = sum.defined() ? sum.add_(term) : term;
}

/// Takes a chunk of rows, and the number of its first.
using ChunkPass = std::function<Tensor(const Tensor& chunk, std::int64_t first, const Context& context)>;

Tensor sum_with_gradients(const ChunkPass& pass, const Tensor& rows, std::int64_t step,
                          const std::vector<Tensor>& parameters, const Context& context) {
  Tensors sources = {rows};
  sources.append(parameters.begin(), parameters.end());
  Tensors gradients(sources.size());
  std::vector<Tensor> of_chunks;
  Tensor total;
  for (std::int64_t first = 0; first < rows.size(0); first += step) {
    Tensors own = sources;
    own[0] = rows.detach().slice(0, first, first + step).requires_grad_(rows.requires_grad());
    const Tensor loss = pass(own[0], first, context);
    const NoAutocast exact;
    const Tensors found = kernels::gradients_for(loss, loss.new_ones({}), own);
    of_chunks.push_back(found[0]);
    for (std::size_t i = 1; i < found.size(); ++i) add_to(gradients[i], found[i]);
    add_to(total, loss.tensor_data());
  }
  const NoAutocast exact;
  if (rows.requires_grad()) gradients[0] = at::cat(of_chunks);
  return kernels::with_gradient("trainctl::logit_chunks_backward", total, sources, [gradients](const Tensor& factor) {
    for (const Tensor& gradient : gradients) {
      if (gradient.defined()) gradient.mul_(factor);
    }
    return gradients;
  });
}

}  // namespace

std::int64_t rows_in_a_chunk(std::int64_t vocabulary, std::int64_t float_weights, at::Device device) {
  // A GPU needs larger chunks to stay busy.
  const std::int64_t logits = device.is_cpu() ? 1 << 23 : 1 << 27;
  constexpr std::int64_t fewest_rows = 128;
  // For each chunk, those weights are reordered or get a gradient. Smaller logits would save little, and cost time.
  return std::max(std::max(logits, float_weights) / vocabulary, fewest_rows);
}

Tensor reduce_in_chunks(Graph& head, const Tensor& rows, const Context& context) {
  const LogitReducer& reducer = *context.reducer;
  const ChunkPass pass = [&head, reduce = reducer.reduce](const Tensor& chunk, std::int64_t first, Context own) {
    own.key = own.key.with(first);
    return reduce(widened(head.run({chunk}, own)[0]), first);
  };
  const std::vector<Tensor> parameters = tensors_of(gather_tensors(head));
  const bool has_gradient =
      at::GradMode::is_enabled() && (rows.requires_grad() || std::ranges::any_of(parameters, kernels::needs_gradient));
  std::int64_t float_weights = 0;
  for (const Tensor& weight : parameters) {
    if (has_gradient && weight.scalar_type() == at::kFloat) float_weights += weight.numel();
  }
  const std::int64_t most = rows_in_a_chunk(head.vocabulary, float_weights, context.device);
  const std::int64_t chunks = (rows.size(0) + most - 1) / most;
  if (chunks == 1) return pass(rows, 0, context);

  const std::int64_t step = (rows.size(0) + chunks - 1) / chunks;
  // In fp16, a gradient must wait for the loss scale.
  if (has_gradient && reducer.is_sum && Autocast::type_on(context.device.type()) != at::kHalf) {
    return sum_with_gradients(pass, rows, step, parameters, context);
  }
  std::vector<Tensor> results;
  for (std::int64_t first = 0; const Tensor& chunk : rows.split(step)) {
    const LayerPass at_first = [pass, first](const Tensor& input, const Context& own) {
      return pass(input, first, own);
    };
    const Tensor result = recomputed(at_first, chunk, parameters, context);
    if (result.defined()) results.push_back(result.reshape(-1));
    first += step;
  }
  if (results.empty()) return {};
  const NoAutocast exact;
  return reducer.is_sum ? at::cat(results).sum() : at::cat(results);
}

}  // namespace trainctl
