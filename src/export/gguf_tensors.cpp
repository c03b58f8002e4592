#include "export/gguf_tensors.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include <set>

#include "base/log.h"
#include "base/signals.h"
#include "core/tensor_source.h"
#include "export/gguf_model.h"

namespace trainctl {
namespace {

/// What is done to a layer's tensors on their way.
struct GgufLayout {
  bool is_transposed = false;
  std::int64_t interleaved_head_width = 0;
  bool adds_one = false;
  bool stays_f32 = false;
};

Tensor float_tensor_of(const StoredTensor& stored) {
  Tensor tensor = at::empty(stored.shape, at::kFloat);
  source_of(stored).copy_to(tensor);
  return tensor;
}

Tensor in_layout(Tensor tensor, const GgufLayout& layout) {
  if (layout.is_transposed) tensor = tensor.t();
  if (layout.interleaved_head_width > 0) {
    // Channels i and i + width / 2 of a head become 2i and 2i + 1.
    const Tensor halves = tensor.unflatten(0, {-1, 2, layout.interleaved_head_width / 2});
    tensor = halves.transpose(1, 2).reshape(tensor.sizes());
  }
  return layout.adds_one ? tensor.add(1) : tensor;
}

/// A block's largest magnitude becomes 127.
Tensor q8_0_blocks(const Tensor& matrix, const std::string& name) {
  const Tensor blocks = matrix.reshape({-1, q8_0_block});
  const Tensor scales = blocks.abs().amax(1, true).div(127).to(at::kHalf);
  if (!scales.isfinite().all().item<bool>()) {
    throw Error(ExitCode::bad_recipe, "--dtype: ", name, " holds a value that q8_0 cannot; add --dtype bf16");
  }
  // A block of zeros has the scale 0.
  const Tensor values = blocks.div(scales.to(at::kFloat)).nan_to_num_(0, 0, 0).round_().clamp_(-127, 127);
  return at::cat({scales.view(at::kByte), values.to(at::kChar).view(at::kByte)}, 1);
}

std::string bytes_in_type(const Tensor& tensor, GgmlType type, const std::string& name) {
  Tensor converted = tensor;
  if (type == GgmlType::f16) converted = tensor.to(at::kHalf);
  if (type == GgmlType::bf16) converted = tensor.to(at::kBFloat16);
  if (type == GgmlType::q8_0) converted = q8_0_blocks(tensor, name);
  return stored_tensor(converted).bytes.str();
}

class GgufTensorList {
 public:
  GgufTensorList(GgufWriter& writer, const StoredTensors& weights, GgmlType type)
      : writer_(writer), weights_(weights), type_(type) {}

  /// Its weight and its bias, if it has them.
  void add_layer(const std::string& layer, const std::string& gguf_layer, const GgufLayout& layout) {
    for (const char* part : {".weight", ".bias"}) {
      const auto found = weights_.find(layer + part);
      if (found != weights_.end()) add(found->first, found->second, gguf_layer + part, layout);
    }
  }

  void finish() const {
    for (const auto& [name, tensor] : weights_) {
      if (!added_.contains(name)) throw BadValue("the tensor ", name);
    }
    if (unquantised_.empty()) return;
    log::info("q8_0 needs rows of a multiple of ", q8_0_block, " values, so these stay f32: ", few_of(unquantised_));
  }

 private:
  void add(const std::string& name, const StoredTensor& stored, const std::string& gguf_name,
           const GgufLayout& layout) {
    added_.insert(name);
    GgufTensor tensor{.name = gguf_name, .shape = stored.shape};
    if (layout.is_transposed) std::ranges::reverse(tensor.shape);
    if (tensor.shape.size() == 2 && !layout.stays_f32) tensor.type = type_;
    if (tensor.type == GgmlType::q8_0 && tensor.shape.back() % q8_0_block != 0) {
      tensor.type = GgmlType::f32;
      unquantised_.push_back(name);
    }
    tensor.bytes = [&stored, name, layout, type = tensor.type] {
      throw_if_stop_requested();
      return bytes_in_type(in_layout(float_tensor_of(stored), layout).contiguous(), type, name);
    };
    writer_.add_tensor(std::move(tensor));
  }

  GgufWriter& writer_;
  const StoredTensors& weights_;
  GgmlType type_;
  std::set<std::string> added_;
  std::vector<std::string> unquantised_;
};

}  // namespace

void add_gguf_tensors(GgufWriter& writer, const TransformerConfig& config, const StoredTensors& weights,
                      GgmlType type) {
  const Architecture model = config.architecture();
  const auto& decoder = std::get<DecoderSpec>(model.backbone);
  const DecoderSpec::Names& names = decoder.names;
  const GgufLayout norm{.adds_one = decoder.norm == NormKind::zero_centred_rms};
  const GgufLayout linear{.is_transposed = decoder.has_transposed_weights};
  const GgufLayout rotated{.interleaved_head_width = has_interleaved_rope(config) ? decoder.head_width : 0};

  GgufTensorList tensors(writer, weights, type);
  tensors.add_layer(model.embedding, "token_embd", {});
  tensors.add_layer(names.positions, "position_embd", {.stays_f32 = true});
  for (std::int64_t block = 0; block < decoder.depth; ++block) {
    const auto add = [&](const std::string& layer, std::string_view gguf_layer, const GgufLayout& layout) {
      tensors.add_layer(cat(names.blocks, '.', block, '.', layer), cat("blk.", block, '.', gguf_layer), layout);
    };
    add(names.attention_norm, "attn_norm", norm);
    if (names.query_key_value.size() == 1) {
      add(names.query_key_value[0], "attn_qkv", linear);
    } else {
      add(names.query_key_value.at(0), "attn_q", rotated);
      add(names.query_key_value.at(1), "attn_k", rotated);
      add(names.query_key_value.at(2), "attn_v", linear);
    }
    add(names.query_norm, "attn_q_norm", norm);
    add(names.key_norm, "attn_k_norm", norm);
    add(names.attention_output, "attn_output", linear);
    add(names.attention_output_norm, "post_attention_norm", norm);
    add(names.mlp_norm, "ffn_norm", norm);
    add(names.mlp_gate, names.mlp_input.empty() ? "ffn_up" : "ffn_gate", linear);
    add(names.mlp_input, "ffn_up", linear);
    add(names.mlp_output, "ffn_down", linear);
    add(names.mlp_output_norm, "post_ffw_norm", norm);
  }
  tensors.add_layer(names.final_norm, "output_norm", norm);
  // Without it, llama.cpp takes the embedding.
  tensors.add_layer(model.language_head.output, "output", {});
  tensors.finish();
}

}  // namespace trainctl
