#pragma once

#include "core/layer.h"
#include "kernels/column_embedding.h"

namespace trainctl {

/// Gives each column of a table a learnt vector, and lays those side by side. See `ColumnLayout`.
class ColumnEmbedding final : public Layer {
 public:
  /// The rows of a category with more codes than this start at zero.
  static constexpr std::int64_t few_codes = 33;

  /// `codes` says for each column how many values it has as a category, or 0 for a number.
  ColumnEmbedding(std::vector<std::int64_t> codes, std::int64_t width, std::vector<std::int64_t> bins);

  std::string kind() const override { return "column_embedding"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override;
  void initialize(RandomKey key) override;

  /// Its floats are buffers, to be fitted to the training data.
  const kernels::ColumnLayout& layout() const { return layout_; }

 private:
  std::vector<std::int64_t> codes_;
  std::vector<std::int64_t> first_rows_;
  kernels::ColumnLayout layout_;
  Tensor weight_;
};

}  // namespace trainctl
