#include "kernels/attention.h"

#include <ATen/Parallel.h>

#include <algorithm>

#include "kernels/autograd.h"
#include "kernels/cpu/attention/attention_passes.h"
#include "kernels/cpu/threads.h"
#include "kernels/random_fill.h"
#include "kernels/saved_activations.h"

namespace trainctl::kernels {
namespace {

using attention_passes::Heads;

std::int64_t head_width(const Tensors& inputs, const AttentionSettings& settings) {
  return inputs[0].size(2) / (inputs.size() == 1 ? 3 * settings.heads : settings.heads);
}

Heads heads_in(const Tensor& tensor) { return {floats(tensor), tensor.size(2)}; }

/// The queries, keys or values among contiguous tensors.
Heads heads_in(const Tensors& tensors, std::size_t which) {
  if (tensors.size() > 1) return heads_in(tensors[which]);
  return {floats(tensors[0]) + (static_cast<std::int64_t>(which) * tensors[0].size(2) / 3), tensors[0].size(2)};
}

/// Holds the masks that its Problem points into.
struct Saved {
  Tensors inputs;  ///< In the matmuls' type. Each pass widens them for itself, so bfloat16 is kept at half the size.
  Tensor mask;
  Tensor wanted;
  attention_passes::Problem problem;

  void run_jobs(
      c10::function_ref<void(const attention_passes::Problem&, std::int64_t job, float* scratch)> work) const {
    Tensors wide;
    for (const Tensor& input : inputs) wide.push_back(converted(input, at::kFloat));
    attention_passes::Problem whole = problem;
    whole.queries = heads_in(wide, 0);
    whole.keys = heads_in(wide, 1);
    whole.values = heads_in(wide, 2);
    const std::int64_t jobs = inputs[0].size(0) * problem.key_heads;
    const auto parts = static_cast<int>(std::min<std::int64_t>(parts_for(4 * inputs[0].numel()), jobs));
    const Tensor scratch = empty_floats({parts, problem.scratch_size()});
    run_pieces(parts, jobs, 1, [&](Part part) {
      for (std::int64_t job = part.begin; job < part.end; ++job) {
        work(whole, job, floats(scratch) + (part.index * scratch.size(1)));
      }
    });
  }

  Tensors operator()(const Tensor& incoming) const {
    const Tensor grad = converted(incoming.contiguous(), at::kFloat);
    Tensors found;
    for (const Tensor& input : inputs) found.push_back(empty_floats(input.sizes()));
    const attention_passes::Gradients gradients{heads_in(grad), heads_in(found, 0), heads_in(found, 1),
                                                heads_in(found, 2)};
    run_jobs([&](const attention_passes::Problem& whole, std::int64_t job, float* scratch) {
      attention_passes::backward(whole, job, gradients, scratch);
    });
    for (Tensor& one : found) one = converted(one, incoming.scalar_type());
    return found;
  }
};

}  // namespace

bool suits_attention(const Tensors& inputs, const AttentionSettings& settings) {
  const auto fits = [&](const Tensor& input) {
    return is_tunable(input) && matmul_type(input) == matmul_type(inputs[0]) && input.size(0) == inputs[0].size(0) &&
           input.size(1) == inputs[0].size(1);
  };
  if (!std::ranges::all_of(inputs, fits) || inputs[0].numel() == 0 || settings.dropout >= 1) return false;
  if (head_width(inputs, settings) % attention_passes::widest_vector != 0) return false;
  // LibTorch also splits a head's work, and cuts the keys into blocks. With dropout it does neither.
  constexpr std::int64_t longest = 1024;
  return settings.dropout > 0 ||
         (inputs[0].size(1) <= longest && inputs[0].size(0) * settings.key_heads >= at::get_num_threads());
}

Tensor attention(const Tensors& inputs, const AttentionSettings& settings) {
  const Span span(Work::kernel, "trainctl::attention");
  Saved saved;
  const at::ScalarType type = matmul_type(inputs[0]);
  for (const Tensor& input : inputs) saved.inputs.push_back(converted(input.tensor_data().contiguous(), type));
  if (settings.mask.defined()) saved.mask = settings.mask.to(at::kBool).contiguous();
  if (settings.wanted.defined()) saved.wanted = settings.wanted.to(at::kBool).contiguous();
  saved.problem = {.positions = inputs[0].size(1),
                   .heads = settings.heads,
                   .key_heads = settings.key_heads,
                   .width = head_width(inputs, settings),
                   .scale = static_cast<float>(settings.scale),
                   .soft_cap = static_cast<float>(settings.soft_cap),
                   .causal = settings.causal,
                   .dropout = static_cast<float>(settings.dropout),
                   .key = settings.key,
                   .mask = saved.mask.defined() ? saved.mask.const_data_ptr<bool>() : nullptr,
                   .wanted = saved.wanted.defined() ? saved.wanted.const_data_ptr<bool>() : nullptr};
  const Tensor output = empty_floats({inputs[0].size(0), inputs[0].size(1), settings.heads * saved.problem.width});
  saved.run_jobs([&](const attention_passes::Problem& whole, std::int64_t job, float* scratch) {
    attention_passes::forward(whole, job, heads_in(output), scratch);
  });
  for (Tensor& input : saved.inputs) input = as_saved(input);
  return with_gradient("trainctl::attention_backward", converted(output, type), inputs, std::move(saved));
}

Tensor plain_attention(const Tensors& inputs, const AttentionSettings& settings) {
  std::vector<Tensor> parts =
      inputs.size() == 1 ? inputs[0].chunk(3, 2) : std::vector<Tensor>(inputs.begin(), inputs.end());
  for (Tensor& part : parts) {
    part = part.unflatten(2, {-1, head_width(inputs, settings)}).transpose(1, 2);
    part = part.repeat_interleave(settings.heads / part.size(1), 1);
  }
  Tensor scores = parts[0].matmul(parts[1].transpose(2, 3)).mul(settings.scale);
  if (settings.soft_cap > 0) scores = scores.div(settings.soft_cap).tanh().mul(settings.soft_cap);
  if (settings.mask.defined()) {
    scores = scores.masked_fill(settings.mask.logical_not().unsqueeze(1).unsqueeze(1), -1e30);
  }
  if (settings.causal) {
    scores = scores.masked_fill(scores.new_ones({scores.size(2), scores.size(3)}, at::kBool).triu(1), -2e30);
  }
  const Tensor kept = dropout_mask(scores.sizes(), settings.key, settings.dropout, scores.device());
  return scores.softmax(-1).mul(kept).matmul(parts[2]).transpose(1, 2).flatten(2);
}

}  // namespace trainctl::kernels
