#include "kernels/attention.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/autograd.h"
#include "kernels/cpu/attention/attention_passes.h"
#include "kernels/cpu/attention/decoding_pass.h"
#include "kernels/cpu/threads.h"
#include "kernels/random_fill.h"
#include "kernels/saved_activations.h"

namespace trainctl::kernels {
namespace {

using attention_passes::Gradients;
using attention_passes::Heads;
using attention_passes::Job;

std::vector<Tensor> queries_keys_and_values(const Tensors& inputs) {
  return inputs.size() == 1 ? inputs[0].chunk(3, -1) : std::vector<Tensor>(inputs.begin(), inputs.end());
}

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

/// Of contiguous [samples, positions, heads x width], or of packed rows.
Heads heads_in(const Tensor& tensor, std::int64_t width) {
  return {.start = elements(tensor),
          .sample_stride = tensor.size(-2) * tensor.size(-1),
          .head_stride = width,
          .position_stride = tensor.size(-1)};
}

/// The queries, keys or values among such tensors.
Heads heads_in(const Tensors& tensors, std::size_t which, std::int64_t width) {
  if (tensors.size() > 1) return heads_in(tensors[which], width);
  Heads heads = heads_in(tensors[0], width);
  heads.start = heads.start + (static_cast<std::int64_t>(which) * tensors[0].size(-1) / 3);
  return heads;
}

Heads heads_in_cache(const Tensor& kept) {
  return {.start = elements(kept),
          .sample_stride = kept.size(1) * kept.size(2) * kept.size(3),
          .head_stride = kept.size(2) * kept.size(3),
          .position_stride = kept.size(3)};
}

/// Into how many jobs each of so many key heads is cut, so that few threads wait for the last ones.
std::int64_t splits_for(std::int64_t key_heads, std::int64_t threads, std::int64_t most) {
  constexpr double tolerated_wait = 1.2;
  std::int64_t splits = 1;
  const auto wait = [&] {
    return static_cast<double>(round_up(key_heads * splits, threads)) / static_cast<double>(key_heads * splits);
  };
  while (splits < most && wait() > tolerated_wait) ++splits;
  return splits;
}

/// A Problem, and the tensors that it points into.
class TunedAttention {
 public:
  TunedAttention(const Tensors& inputs, const AttentionSettings& settings, std::int64_t past)
      : type_(matmul_type(inputs[0])), samples_(sample_count(inputs, settings)) {
    for (const Tensor& input : inputs) inputs_.push_back(converted(input.tensor_data().contiguous(), type_));
    problem_ = {.positions = past + padded_length(inputs, settings),
                .past = past,
                .heads = settings.heads,
                .key_heads = settings.key_heads,
                .width = head_width(inputs, settings),
                .scale = static_cast<float>(settings.scale),
                .soft_cap = static_cast<float>(settings.soft_cap),
                .causal = settings.causal,
                .window = settings.window,
                .dropout = static_cast<float>(settings.dropout),
                .key = settings.key,
                .mask = hold<bool>(settings.mask),
                .wanted = hold<bool>(settings.wanted),
                .offsets = settings.packing ? hold<std::int64_t>(settings.packing->offsets) : nullptr};
    if (settings.bias.defined()) {
      problem_.bias = hold<float>(at::constant_pad_nd(settings.bias.tensor_data(), {0, attention_passes::bias_margin}));
    }
    if (settings.additive_mask.defined()) hold_additive_mask(settings.additive_mask);
    point_to_inputs();
    share_out();
  }

  /// Appends the keys and values to the cache, and reads them from there.
  void use_cache(const Tensors& cache) {
    const Heads keys = heads_in_cache(cache[0]);
    const Heads values = heads_in_cache(cache[1]);
    append(problem_.keys, keys);
    append(problem_.values, values);
    problem_.keys = keys;
    problem_.values = values;
  }

  Tensor output() const {
    at::DimVector shape(inputs_[0].sizes());
    shape.back() = problem_.heads * problem_.width;
    Tensor result = empty_of(type_, shape);
    const Heads heads = heads_in(result, problem_.width);
    if (is_decoding_step(problem_)) {
      run_jobs(decoding_scratch_size(problem_),
               [&](Job job, float* scratch) { decode(problem_, job, heads, scratch); });
    } else {
      run_jobs(scratch_size(problem_, false), [&](Job job, float* scratch) { forward(problem_, job, heads, scratch); });
    }
    return result;
  }

  void save_for_backward() {
    for (Tensor& input : inputs_) input = as_saved(input);
    point_to_inputs();
  }

  /// Of the inputs, and then of the bias.
  Tensors gradients(const Tensor& incoming) const {
    const Tensor grad = incoming.contiguous();
    const std::int64_t width = problem_.width;
    Tensors found;
    for (const Tensor& input : inputs_) found.push_back(empty_of(grad.scalar_type(), input.sizes()));
    // No two jobs add to one place: each split has sums of its own, and for the bias each sample too.
    const Tensor shares = problem_.splits > 1 ? empty_key_shares() : Tensor();
    const Tensor bias_sums =
        problem_.bias != nullptr
            ? empty_floats({problem_.splits, samples_, problem_.heads, problem_.bias_stride()}).zero_()
            : Tensor();
    std::vector<Gradients> of_splits;
    of_splits.reserve(static_cast<std::size_t>(problem_.splits));
    for (std::int64_t split = 0; split < problem_.splits; ++split) {
      of_splits.push_back({.output = heads_in(grad, width),
                           .queries = heads_in(found, 0, width),
                           .keys = shares.defined() ? heads_in(shares[0][split], width) : heads_in(found, 1, width),
                           .values = shares.defined() ? heads_in(shares[1][split], width) : heads_in(found, 2, width),
                           .bias = bias_sums.defined() ? floats(bias_sums[split]) : nullptr});
    }
    run_jobs(scratch_size(problem_, true), [&](Job job, float* scratch) {
      backward(problem_, job, of_splits[static_cast<std::size_t>(job.split)], scratch);
    });
    if (shares.defined()) {
      const std::vector<Tensor> parts = queries_keys_and_values(found);
      parts[1].copy_(shares[0].sum(0));
      parts[2].copy_(shares[1].sum(0));
    }
    if (bias_sums.defined()) found.push_back(bias_sums.flatten(0, 1).sum(0).slice(1, 0, (2 * problem_.positions) - 1));
    return found;
  }

 private:
  /// Null for an undefined tensor.
  template <class T>
  const T* hold(const Tensor& tensor) {
    if (!tensor.defined()) return nullptr;
    held_.push_back(tensor.to(c10::CppTypeToScalarType<T>::value).contiguous());
    return held_.back().template const_data_ptr<T>();
  }

  void hold_additive_mask(const Tensor& mask) {
    at::DimVector own_shape(mask.sizes());
    own_shape.back() = problem_.positions;
    const float* start = hold<float>(mask.expand(own_shape));
    const Tensor whole = held_.back().expand({samples_, problem_.heads, problem_.positions, problem_.positions});
    problem_.additive_mask = {.start = start,
                              .sample_stride = whole.stride(0),
                              .head_stride = whole.stride(1),
                              .query_stride = whole.stride(2)};
  }

  void point_to_inputs() {
    problem_.queries = heads_in(inputs_, 0, problem_.width);
    problem_.keys = heads_in(inputs_, 1, problem_.width);
    problem_.values = heads_in(inputs_, 2, problem_.width);
  }

  /// A split copies all the keys for itself, so it should have a few strips of queries.
  void share_out() {
    constexpr std::int64_t fewest_queries = 4 * attention_passes::widest_strip;
    const std::int64_t queries = problem_.group() * (problem_.positions - problem_.past);
    const std::int64_t key_heads = samples_ * problem_.key_heads;
    threads_ = parts_for(4 * samples_ * problem_.heads * problem_.positions * problem_.width);
    const std::int64_t most = is_decoding_step(problem_) ? problem_.group() : queries / fewest_queries;
    problem_.splits = splits_for(key_heads, threads_, most);
    threads_ = std::min(threads_, key_heads * problem_.splits);
  }

  void append(const Heads& fresh, const Heads& kept) const {
    const std::size_t bytes = static_cast<std::size_t>(problem_.width) * c10::elementSize(type_);
    for (std::int64_t sample = 0; sample < samples_; ++sample) {
      for (std::int64_t head = 0; head < problem_.key_heads; ++head) {
        for (std::int64_t position = problem_.past; position < problem_.positions; ++position) {
          std::memcpy(problem_.row_of(kept, sample, head, position).start,
                      problem_.row_of(fresh, sample, head, position - problem_.past).start, bytes);
        }
      }
    }
  }

  /// [keys or values, splits], and then the keys' own shape.
  Tensor empty_key_shares() const {
    at::DimVector shape{2, problem_.splits};
    shape.append(inputs_[0].sizes().begin(), inputs_[0].sizes().end());
    shape.back() = problem_.key_heads * problem_.width;
    return empty_floats(shape);
  }

  void run_jobs(std::int64_t scratch_floats, c10::function_ref<void(Job, float* scratch)> work) const {
    const Tensor scratch = empty_floats({threads_, scratch_floats});
    run_pieces(static_cast<int>(threads_), samples_ * problem_.key_heads * problem_.splits, 1, [&](Part part) {
      const std::int64_t head = part.begin / problem_.splits;
      const Job job{.sample = head / problem_.key_heads,
                    .key_head = head % problem_.key_heads,
                    .split = part.begin % problem_.splits};
      work(job, floats(scratch) + (part.index * scratch_floats));
    });
  }

  at::ScalarType type_;
  std::int64_t samples_;
  std::int64_t threads_ = 1;
  Tensors inputs_;
  Tensors held_;
  attention_passes::Problem problem_;
};

/// Whether the loops can take these at all.
bool fits_passes(const Tensors& inputs, const AttentionSettings& settings) {
  const auto fits = [&](const Tensor& input) {
    return is_tunable(input) && matmul_type(input) == matmul_type(inputs[0]) && input.size(0) == inputs[0].size(0) &&
           input.size(-2) == inputs[0].size(-2);
  };
  return std::ranges::all_of(inputs, fits) && inputs[0].numel() > 0 && settings.dropout < 1 &&
         head_width(inputs, settings) % attention_passes::widest_vector == 0;
}

Tensor plain_padded(const Tensors& inputs, const AttentionSettings& settings) {
  std::vector<Tensor> parts = queries_keys_and_values(inputs);
  for (Tensor& part : parts) {
    part = part.unflatten(2, {-1, head_width(inputs, settings)}).transpose(1, 2);
    part = part.repeat_interleave(settings.heads / part.size(1), 1);
  }
  Tensor scores = parts[0].matmul(parts[1].transpose(2, 3)).mul(settings.scale);
  if (settings.soft_cap > 0) scores = scores.div(settings.soft_cap).tanh().mul(settings.soft_cap);
  if (settings.bias.defined()) scores = scores.add(bias_matrices(settings.bias));
  if (settings.additive_mask.defined()) scores = scores.add(settings.additive_mask);
  if (settings.mask.defined()) {
    scores = scores.masked_fill(settings.mask.logical_not().unsqueeze(1).unsqueeze(1), attention_passes::masked_score);
  }
  const Tensor all = scores.new_ones({scores.size(2), scores.size(3)}, at::kBool);
  if (settings.causal) scores = scores.masked_fill(all.triu(1), -HUGE_VAL);
  if (settings.window > 0) {
    scores = scores.masked_fill(all.triu(settings.window).logical_or(all.tril(-settings.window)), -HUGE_VAL);
  }
  const Tensor lacks_keys = scores.isneginf().all(-1, true);
  const Tensor weights = scores.masked_fill(lacks_keys, 0).softmax(-1).masked_fill(lacks_keys, 0);
  const Tensor kept = dropout_mask(scores.sizes(), settings.key, settings.dropout, scores.device());
  return weights.mul(kept).matmul(parts[2]).transpose(1, 2).flatten(2);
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
  if (!fits_passes(inputs, settings)) return false;
  // LibTorch also cuts the keys into blocks. With dropout or a learnt bias it does not, and it computes the scores
  // outside a window.
  if (settings.dropout > 0 || settings.window > 0 || settings.bias.defined()) return true;
  constexpr std::int64_t longest = 1024;
  if (padded_length(inputs, settings) <= longest) return true;
  // It would need the padding back, which pays only while that adds little work.
  constexpr double share_worth_padding = 0.75;
  return settings.packing && share_of_scores(*settings.packing) < share_worth_padding;
}

Tensor attention(const Tensors& inputs, const AttentionSettings& settings) {
  const Span span(Work::kernel, "trainctl::attention");
  TunedAttention tuned(inputs, settings, 0);
  const Tensor output = tuned.output();
  tuned.save_for_backward();
  Tensors sources = inputs;
  if (settings.bias.defined()) sources.push_back(settings.bias);
  return with_gradient("trainctl::attention_backward", output, sources,
                       [saved = std::move(tuned)](const Tensor& grad) { return saved.gradients(grad); });
}

bool suits_cached_attention(const Tensors& inputs, const AttentionSettings& settings) {
  return fits_passes(inputs, settings) && !at::GradMode::is_enabled() && !settings.packing && settings.dropout == 0 &&
         !settings.bias.defined() && !settings.wanted.defined() && !settings.additive_mask.defined();
}

Tensor cached_attention(const Tensors& inputs, const AttentionSettings& settings, const Tensors& cache,
                        std::int64_t past) {
  const Span span(Work::kernel, "trainctl::cached_attention");
  TunedAttention tuned(inputs, settings, past);
  tuned.use_cache(cache);
  return tuned.output();
}

Tensor bias_matrices(const Tensor& bias) { return bias.unfold(1, (bias.size(1) + 1) / 2, 1).flip(2); }

Tensor plain_attention(const Tensors& inputs, const AttentionSettings& settings) {
  return settings.packing ? plain_packed(inputs, settings, *settings.packing) : plain_padded(inputs, settings);
}

}  // namespace trainctl::kernels
