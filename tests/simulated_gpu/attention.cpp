#include <ATen/CPUGeneratorImpl.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randint.h>

#include <cmath>

#include "cuda_kernels.h"
#include "driver.h"

namespace trainctl::simulated {
namespace {

using at::Tensor;

/// The tensors are [samples, heads, positions, width].
struct Attention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor bias;
  double dropout = 0;
  bool causal = false;
  std::optional<double> given_scale;
  std::int64_t seed = 0;
  std::optional<std::int64_t> keys_before;  ///< How many a query sees besides its own.
  std::optional<std::int64_t> keys_after;

  double scale() const { return given_scale.value_or(1 / std::sqrt(static_cast<double>(queries.size(3)))); }
  Tensor for_each_head(const Tensor& grouped) const {
    return grouped.to(at::kFloat).repeat_interleave(queries.size(1) / grouped.size(1), 1);
  }

  Tensor weights() const {
    Tensor scores = for_each_head(queries).matmul(for_each_head(keys).transpose(2, 3)).mul(scale());
    if (bias.defined()) scores = scores.add(bias);
    const Tensor all = scores.new_ones({scores.size(2), scores.size(3)}, at::kBool);
    if (causal) scores.masked_fill_(all.triu(1), -INFINITY);
    if (keys_before) scores.masked_fill_(all.tril(-*keys_before - 1), -INFINITY);
    if (keys_after) scores.masked_fill_(all.triu(*keys_after + 1), -INFINITY);
    return scores.softmax(-1);
  }

  Tensor kept(const Tensor& like) const {
    const at::Generator generator = at::detail::createCPUGenerator(static_cast<std::uint64_t>(seed));
    return like.new_empty(like.sizes()).bernoulli_(1 - dropout, generator).div_(1 - dropout);
  }

  /// As from the real kernels, a position's heads lie side by side in memory.
  Tensor as_result(const Tensor& heads) const {
    return heads.to(queries.scalar_type()).transpose(1, 2).contiguous().transpose(1, 2);
  }

  Tensor forward() const {
    const Tensor all = weights();
    return as_result(all.mul(kept(all)).matmul(for_each_head(values)));
  }

  /// Of the queries, keys, values and scores.
  std::array<Tensor, 4> backward(const Tensor& incoming) const {
    const Tensor grad = incoming.to(at::kFloat);
    const Tensor all = weights();
    const Tensor mask = kept(all);
    const Tensor weighted = grad.matmul(for_each_head(values).transpose(2, 3)).mul(mask).mul(all);
    const Tensor of_scores = weighted.sub(all.mul(weighted.sum(-1, true)));
    const auto by_group = [&](const Tensor& heads) { return as_result(heads.unflatten(1, {keys.size(1), -1}).sum(2)); };
    return {as_result(of_scores.matmul(for_each_head(keys)).mul(scale())),
            by_group(of_scores.transpose(2, 3).matmul(for_each_head(queries)).mul(scale())),
            by_group(all.mul(mask).transpose(2, 3).matmul(grad)), of_scores};
  }
};

/// From the three tensors that start at `first`.
Attention attention_of(Arguments arguments, std::size_t first, std::size_t dropout, std::size_t causal,
                       std::size_t scale, const Tensor& seed) {
  return {.queries = arguments[first].toTensor(),
          .keys = arguments[first + 1].toTensor(),
          .values = arguments[first + 2].toTensor(),
          .dropout = arguments[dropout].toDouble(),
          .causal = arguments[causal].toBool(),
          .given_scale = arguments[scale].toOptional<double>(),
          .seed = seed.item<std::int64_t>()};
}

Tensor drawn_seed() { return at::randint(1 << 30, {}, at::kLong); }
Tensor nothing() { return at::empty({0}); }

bool are_alike(const Tensor& queries, const Tensor& keys, const Tensor& values) {
  return std::ranges::all_of(std::array{queries, keys, values}, [&](const Tensor& tensor) {
    return tensor.scalar_type() == queries.scalar_type() && tensor.stride(-1) == 1;
  });
}

bool suits_flash(const Tensor& queries, const Tensor& keys, const Tensor& values) {
  return is_ampere() && c10::isReducedFloatingType(queries.scalar_type()) && are_alike(queries, keys, values) &&
         queries.size(-1) <= 256;
}

std::int64_t choose_kernel(const Tensor& queries, const Tensor& keys, const Tensor& values,
                           const std::optional<Tensor>& mask, double /*dropout*/, bool causal,
                           std::optional<double> /*scale*/, bool /*has_groups*/) {
  note(c10::str("length ", queries.size(-2)));
  const auto choice = [&] {
    if (queries.dim() != 4) return at::SDPBackend::math;
    if (!mask && suits_flash(queries, keys, values) && (!causal || queries.size(2) == keys.size(2))) {
      return at::SDPBackend::flash_attention;
    }
    const bool is_aligned = queries.size(3) * queries.element_size() % 16 == 0;
    const bool is_efficient = is_aligned && are_alike(queries, keys, values) && queries.size(1) == keys.size(1);
    return is_efficient ? at::SDPBackend::efficient_attention : at::SDPBackend::math;
  };
  return static_cast<std::int64_t>(choice());
}

Results flash_forward(Arguments arguments) {
  const Tensor seed = drawn_seed();
  const Attention attention = attention_of(arguments, 0, 3, 4, 6, seed);
  return {attention.forward(),    nothing(), Tensor(),  Tensor(), attention.queries.size(2),
          attention.keys.size(2), seed,      nothing(), nothing()};
}

Results flash_backward(Arguments arguments) {
  const auto grads = attention_of(arguments, 1, 10, 11, 14, arguments[12].toTensor()).backward(arguments[0].toTensor());
  return {grads[0], grads[1], grads[2]};
}

Results efficient_forward(Arguments arguments) {
  const Tensor seed = drawn_seed();
  Attention attention = attention_of(arguments, 0, 5, 6, 7, seed);
  attention.bias = optional_tensor(arguments[3]);
  TORCH_CHECK(!attention.bias.defined() || attention.bias.scalar_type() == attention.queries.scalar_type(),
              "the bias must have the queries' type");
  return {attention.forward(), nothing(), seed, nothing()};
}

Results efficient_backward(Arguments arguments) {
  Attention attention = attention_of(arguments, 1, 9, 11, 12, arguments[7].toTensor());
  attention.bias = arguments[4].toTensor();
  const auto grads = attention.backward(arguments[0].toTensor());
  return {grads[0], grads[1], grads[2], arguments[10].toBoolList()[3] ? attention.as_result(grads[3]) : Tensor()};
}

/// Sequences that lie end to end in [tokens, heads, width].
struct Packed {
  Attention all;
  Tensor offsets;

  Packed(Attention attention, Arguments bounds, Arguments window_sizes)
      : all(std::move(attention)), offsets(bounds[0].toTensor()) {
    all.keys_before = window_sizes[0].toOptional<std::int64_t>();
    all.keys_after = window_sizes[1].toOptional<std::int64_t>();
    TORCH_CHECK(suits_flash(all.queries, all.keys, all.values) && all.queries.size(-1) % 8 == 0 &&
                    all.queries.dim() == 3 && all.queries.size(1) % all.keys.size(1) == 0,
                "FlashAttention cannot take these tensors");
    TORCH_CHECK(offsets.scalar_type() == at::kInt && offsets.is_contiguous() && offsets.equal(bounds[1].toTensor()),
                "the offsets must be int32, and the same for queries and keys");
    // The real kernel does not check these, and leaves rubbish in the rows that it misses.
    TORCH_CHECK(offset(0) == 0 && offset(count()) == all.queries.size(0), "the offsets must cover every row");
    const auto longest = offsets.diff().max().item<std::int64_t>();
    TORCH_CHECK(longest <= bounds[2].toInt() && longest <= bounds[3].toInt(), "a sequence is longer than the most");
  }

  std::int64_t count() const { return offsets.numel() - 1; }
  std::int64_t offset(std::int64_t index) const { return offsets[index].item<std::int64_t>(); }
  Tensor rows(const Tensor& tensor, std::int64_t index) const {
    return tensor.slice(0, offset(index), offset(index + 1)).transpose(0, 1).unsqueeze(0);
  }
  Attention sequence(std::int64_t index) const {
    Attention one = all;
    for (Tensor* tensor : {&one.queries, &one.keys, &one.values}) *tensor = rows(*tensor, index);
    one.seed += index;
    return one;
  }
};

Tensor empty_as(const Tensor& like) { return like.new_empty(like.sizes()); }

Results packed_forward(Arguments arguments) {
  const Tensor seed = drawn_seed();
  const Packed packed(attention_of(arguments, 0, 7, 8, 10, seed), arguments.subspan(3), arguments.subspan(11));
  const Tensor output = empty_as(packed.all.queries);
  for (std::int64_t i = 0; i < packed.count(); ++i) packed.rows(output, i).copy_(packed.sequence(i).forward());
  return {output, nothing(), seed, nothing(), nothing()};
}

Results packed_backward(Arguments arguments) {
  const Packed packed(attention_of(arguments, 1, 10, 11, 14, arguments[12].toTensor()), arguments.subspan(6),
                      arguments.subspan(15));
  const std::array grads = {empty_as(packed.all.queries), empty_as(packed.all.keys), empty_as(packed.all.values)};
  for (std::int64_t i = 0; i < packed.count(); ++i) {
    const auto own = packed.sequence(i).backward(packed.rows(arguments[0].toTensor(), i));
    for (std::size_t which = 0; which < grads.size(); ++which) packed.rows(grads[which], i).copy_(own[which]);
  }
  return {grads[0], grads[1], grads[2]};
}

/// Unlike the CPU's, CUDA's softmax can take float16 and give float32.
Results softmax_forward(Arguments arguments) {
  const Tensor scores = arguments[0].toTensor();
  const bool is_half_to_float = arguments[2].toBool();
  return {(is_half_to_float ? scores.to(at::kFloat) : scores).softmax(arguments[1].toInt())};
}

Results softmax_backward(Arguments arguments) {
  const Tensor weights = arguments[1].toTensor();
  const Tensor grad =
      at::_softmax_backward_data(arguments[0].toTensor(), weights, arguments[2].toInt(), weights.scalar_type());
  return {grad.to(arguments[3].toScalarType())};
}

}  // namespace

CudaKernels attention_kernels() {
  return {{"aten::_scaled_dot_product_flash_attention", flash_forward},
          {"aten::_scaled_dot_product_flash_attention_backward", flash_backward},
          {"aten::_scaled_dot_product_efficient_attention", efficient_forward},
          {"aten::_scaled_dot_product_efficient_attention_backward", efficient_backward},
          {"aten::_flash_attention_forward", packed_forward},
          {"aten::_flash_attention_backward", packed_backward},
          {"aten::_softmax", softmax_forward},
          {"aten::_softmax_backward_data", softmax_backward}};
}

void choose_attention_as_cuda_does() { at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(&choose_kernel); }

}  // namespace trainctl::simulated
