#include "kernels/attention.h"

#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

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
  return inputs[0].size(-1) / (inputs.size() == 1 ? 3 * settings.heads : settings.heads);
}

std::int64_t sample_count(const Tensors& inputs, const AttentionSettings& settings) {
  return settings.packing ? settings.packing->offsets.numel() - 1 : inputs[0].size(0);
}

std::int64_t padded_length(const Tensors& inputs, const AttentionSettings& settings) {
  return settings.packing ? settings.packing->positions : inputs[0].size(1);
}

/// The share of the padded samples' scores that packed ones need.
double share_of_scores(const Packing& packing) {
  const Tensor lengths = packing.offsets.diff().to(at::kDouble);
  return lengths.div(packing.positions).square().mean().item<double>();
}

Heads heads_in(const Tensor& tensor) { return {floats(tensor), tensor.size(-1)}; }

/// The queries, keys or values among contiguous tensors.
Heads heads_in(const Tensors& tensors, std::size_t which) {
  if (tensors.size() > 1) return heads_in(tensors[which]);
  return {floats(tensors[0]) + (static_cast<std::int64_t>(which) * tensors[0].size(-1) / 3), tensors[0].size(-1)};
}

/// Holds the tensors that its Problem points into.
struct Saved {
  Tensors inputs;  ///< In the matmuls' type. Each pass widens them for itself, so bfloat16 is kept at half the size.
  Tensor mask;
  Tensor wanted;
  Tensor offsets;
  Tensor bias;
  std::int64_t samples = 0;
  attention_passes::Problem problem;

  void run_jobs(
      c10::function_ref<void(const attention_passes::Problem&, std::int64_t job, float* scratch)> work) const {
    Tensors wide;
    for (const Tensor& input : inputs) wide.push_back(converted(input, at::kFloat));
    attention_passes::Problem whole = problem;
    whole.queries = heads_in(wide, 0);
    whole.keys = heads_in(wide, 1);
    whole.values = heads_in(wide, 2);
    const std::int64_t jobs = samples * problem.key_heads;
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
    // Each sample has sums of its own, so that no two jobs add to one.
    const Tensor bias_sums = bias.defined() ? empty_floats({samples, bias.size(0), bias.size(1)}).zero_() : Tensor();
    const attention_passes::Gradients gradients{.output = heads_in(grad),
                                                .queries = heads_in(found, 0),
                                                .keys = heads_in(found, 1),
                                                .values = heads_in(found, 2),
                                                .scaled_bias = floats(bias_sums)};
    run_jobs([&](const attention_passes::Problem& whole, std::int64_t job, float* scratch) {
      attention_passes::backward(whole, job, gradients, scratch);
    });
    for (Tensor& one : found) one = converted(one, incoming.scalar_type());
    if (bias.defined()) found.push_back(bias_sums.sum(0).slice(1, 0, (2 * problem.positions) - 1).div(problem.scale));
    return found;
  }
};

Tensor plain_padded(const Tensors& inputs, const AttentionSettings& settings) {
  std::vector<Tensor> parts =
      inputs.size() == 1 ? inputs[0].chunk(3, 2) : std::vector<Tensor>(inputs.begin(), inputs.end());
  for (Tensor& part : parts) {
    part = part.unflatten(2, {-1, head_width(inputs, settings)}).transpose(1, 2);
    part = part.repeat_interleave(settings.heads / part.size(1), 1);
  }
  Tensor scores = parts[0].matmul(parts[1].transpose(2, 3)).mul(settings.scale);
  if (settings.soft_cap > 0) scores = scores.div(settings.soft_cap).tanh().mul(settings.soft_cap);
  if (settings.bias.defined()) scores = scores.add(bias_matrices(settings.bias));
  if (settings.mask.defined()) {
    scores = scores.masked_fill(settings.mask.logical_not().unsqueeze(1).unsqueeze(1), -1e30);
  }
  const Tensor all = scores.new_ones({scores.size(2), scores.size(3)}, at::kBool);
  if (settings.causal) scores = scores.masked_fill(all.triu(1), -2e30);
  if (settings.window > 0) {
    scores = scores.masked_fill(all.triu(settings.window).logical_or(all.tril(-settings.window)), -2e30);
  }
  const Tensor kept = dropout_mask(scores.sizes(), settings.key, settings.dropout, scores.device());
  return scores.softmax(-1).mul(kept).matmul(parts[2]).transpose(1, 2).flatten(2);
}

Tensor plain_packed(const Tensors& inputs, AttentionSettings settings, const Packing& packing) {
  const Tensor lengths = packing.offsets.diff();
  const Tensor has_row = at::arange(packing.positions).lt(lengths.unsqueeze(1));
  const Tensor rows = has_row.flatten().nonzero().flatten();
  settings.mask = settings.mask.defined() ? settings.mask.logical_and(has_row) : has_row;
  Tensors padded;
  for (const Tensor& input : inputs) {
    const Tensor zeros = input.new_zeros({has_row.numel(), input.size(1)});
    padded.push_back(zeros.index_copy(0, rows, input).unflatten(0, has_row.sizes()));
  }
  return plain_padded(padded, settings).flatten(0, 1).index_select(0, rows);
}

}  // namespace

bool suits_attention(const Tensors& inputs, const AttentionSettings& settings) {
  const auto fits = [&](const Tensor& input) {
    return is_tunable(input) && matmul_type(input) == matmul_type(inputs[0]) && input.size(0) == inputs[0].size(0) &&
           input.size(-2) == inputs[0].size(-2);
  };
  if (!std::ranges::all_of(inputs, fits) || inputs[0].numel() == 0 || settings.dropout >= 1) return false;
  if (head_width(inputs, settings) % attention_passes::widest_vector != 0) return false;
  // LibTorch also splits a head's work, and cuts the keys into blocks. With dropout or a learnt bias it does neither,
  // and it computes the scores outside a window.
  constexpr std::int64_t longest = 1024;
  if (settings.dropout > 0 || settings.window > 0 || settings.bias.defined()) return true;
  const std::int64_t jobs = sample_count(inputs, settings) * settings.key_heads;
  if (padded_length(inputs, settings) <= longest && jobs >= at::get_num_threads()) return true;
  // It would need the padding back, which pays only while that adds little work.
  constexpr double share_worth_padding = 0.75;
  return settings.packing && share_of_scores(*settings.packing) < share_worth_padding;
}

Tensor attention(const Tensors& inputs, const AttentionSettings& settings) {
  const Span span(Work::kernel, "trainctl::attention");
  Saved saved;
  const at::ScalarType type = matmul_type(inputs[0]);
  for (const Tensor& input : inputs) saved.inputs.push_back(converted(input.tensor_data().contiguous(), type));
  if (settings.mask.defined()) saved.mask = settings.mask.to(at::kBool).contiguous();
  if (settings.wanted.defined()) saved.wanted = settings.wanted.to(at::kBool).contiguous();
  if (settings.packing) saved.offsets = settings.packing->offsets.contiguous();
  if (settings.bias.defined()) {
    saved.bias = at::constant_pad_nd(settings.bias.tensor_data().to(at::kFloat), {0, attention_passes::bias_margin})
                     .contiguous();
  }
  saved.samples = sample_count(inputs, settings);
  saved.problem = {.positions = padded_length(inputs, settings),
                   .heads = settings.heads,
                   .key_heads = settings.key_heads,
                   .width = head_width(inputs, settings),
                   .scale = static_cast<float>(settings.scale),
                   .soft_cap = static_cast<float>(settings.soft_cap),
                   .causal = settings.causal,
                   .window = settings.window,
                   .dropout = static_cast<float>(settings.dropout),
                   .key = settings.key,
                   .mask = saved.mask.defined() ? saved.mask.const_data_ptr<bool>() : nullptr,
                   .wanted = saved.wanted.defined() ? saved.wanted.const_data_ptr<bool>() : nullptr,
                   .offsets = saved.offsets.defined() ? saved.offsets.const_data_ptr<std::int64_t>() : nullptr,
                   .bias = floats(saved.bias)};
  std::vector<std::int64_t> shape = inputs[0].sizes().vec();
  shape.back() = settings.heads * saved.problem.width;
  const Tensor output = empty_floats(shape);
  saved.run_jobs([&](const attention_passes::Problem& whole, std::int64_t job, float* scratch) {
    attention_passes::forward(whole, job, heads_in(output), scratch);
  });
  for (Tensor& input : saved.inputs) input = as_saved(input);
  Tensors sources = inputs;
  if (settings.bias.defined()) sources.push_back(settings.bias);
  return with_gradient("trainctl::attention_backward", converted(output, type), sources, std::move(saved));
}

Tensor bias_matrices(const Tensor& bias) { return bias.unfold(1, (bias.size(1) + 1) / 2, 1).flip(2); }

Tensor plain_attention(const Tensors& inputs, const AttentionSettings& settings) {
  return settings.packing ? plain_packed(inputs, settings, *settings.packing) : plain_padded(inputs, settings);
}

}  // namespace trainctl::kernels
