#pragma once

#include "core/layer.h"

namespace trainctl {

enum class RecurrentCell : std::uint8_t { lstm, gru };

struct RecurrentOptions {
  RecurrentCell cell = RecurrentCell::lstm;
  std::int64_t hidden_size = 0;
  std::int64_t num_layers = 1;
  bool bidirectional = false;
  double dropout = 0;  ///< Between layers.
  bool bias = true;
  /// In place of every position: the top layer's last state of each direction, side by side.
  bool gives_final_state = false;

  std::int64_t directions() const { return bidirectional ? 2 : 1; }
};

/// PyTorch's LSTM or GRU over [samples, positions, width], from a state of zeros. It skips the positions where the side
/// input `attention_mask` is false, and gives zeros there.
class Recurrent final : public Layer {
 public:
  Recurrent(std::int64_t input_size, const RecurrentOptions& options);

  std::string kind() const override { return options_.cell == RecurrentCell::lstm ? "lstm" : "gru"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override;
  void initialize(RandomKey key) override;

 private:
  /// One direction of one layer.
  struct Weights {
    std::string suffix;           ///< Such as `_l0_reverse`.
    std::vector<Tensor> tensors;  ///< In the order that LibTorch takes them.
  };

  /// The state after each position, from the first to the last.
  Tensor scan(const Tensor& sequences, const Weights& weights) const;

  std::int64_t input_size_;
  RecurrentOptions options_;
  std::vector<Weights> weights_;
};

/// Averages [samples, positions, width] over the positions that are not padding. An empty text gives zeros.
struct MaskedMean final : Layer {
  std::string kind() const override { return "mean"; }
  std::string python() const override { return "MaskedMean()"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;
};

}  // namespace trainctl
