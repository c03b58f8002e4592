#pragma once

#include "core/layer.h"

namespace trainctl {

/// Of [samples, positions, width], a row for each position that has a target; there is always at least one. Rows that
/// have been selected already stay as they are.
Tensor scored_rows(const Tensor& values, const Tensor& targets);

/// Selects those rows before a language model's head, which is then spared all the prompts and padding. Without targets
/// it passes everything on.
struct ScoredRows final : Layer {
  std::string kind() const override { return "scored_rows"; }
  Tensors forward(const Tensors& inputs, const Context& context) override {
    return context.targets != nullptr && context.targets->defined() ? Tensors{scored_rows(inputs[0], *context.targets)}
                                                                    : inputs;
  }
};

}  // namespace trainctl
