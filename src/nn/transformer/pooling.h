#pragma once

#include "core/layer.h"
#include "core/sentence_encoding.h"

namespace trainctl {

/// The side input that says how many tokens at the start of each text are left out of the pooling.
inline constexpr const char* unpooled_lengths = "unpooled_lengths";

/// Takes [samples, positions, width] down to a vector for each sample, in float32. Padding is left out, and an empty
/// text gives zeros. The results of several modes are joined.
class PoolTokens final : public Layer {
 public:
  explicit PoolTokens(std::vector<Pooling> modes, bool normalizes = false)
      : modes_(std::move(modes)), normalizes_(normalizes) {}

  std::string kind() const override { return "pooling"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;

 private:
  std::vector<Pooling> modes_;
  bool normalizes_;
};

/// Scales each vector along the last dimension to length 1.
Tensor unit_vectors(const Tensor& vectors);

}  // namespace trainctl
