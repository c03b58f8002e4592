#include "nn/exported/exported_probe.h"

#include <ATen/core/grad_mode.h>

#include "base/error.h"
#include "kernels/random_fill.h"
#include "nn/exported/graph_flow.h"

namespace trainctl {
namespace {

/// Rounding may differ, as where experts get other groups of tokens. A loss averages that out, and a leak too.
bool is_about_same(const Tensor& one, const Tensor& other) {
  const double tolerance = one.dim() == 0 ? 1e-6 : 1e-4;
  const auto usual_size = one.nan_to_num(0, 0, 0).abs().median().item<double>();
  return one.allclose(other, tolerance, tolerance * usual_size, true);
}

}  // namespace

ExportedProbe::ExportedProbe(const ExportedModel& model, const Dataset& data,
                             std::vector<ExportedNetwork::Input> inputs,
                             std::optional<std::vector<std::int64_t>> output_shape,
                             std::optional<std::int64_t> padding_id)
    : data_(data), network_(model, std::move(inputs), output_shape, padding_id) {
  // A branch whose weights start at zero would show nothing of what it does once it is trained.
  for (const OwnTensor& own : network_.tensors()) {
    if (own.tensor.requires_grad() && !own.tensor.any().item<bool>()) {
      kernels::fill_normal(own.tensor, RandomKey().with(own.name), 1);
      own.tensor.tensor_data().sign_().mul_(0.1);  // A single draw may be next to zero.
    }
  }
  if (!data.info().target.has_tokens()) return;
  if (output_shape) {
    const auto axis = std::ranges::find(*output_shape, data.info().input_shape[0]);
    if (axis != output_shape->end()) position_axis_ = axis - output_shape->begin() + 1;
  }
  const auto ignores_targets = [](const GraphNode& node) {
    const GraphValue& ignored = node.argument("ignore_index");
    return calls_one_of(node, {"cross_entropy_loss", "nll_loss", "nll_loss_nd"}) &&
           (ignored.kind == GraphValue::Kind::none || ignored.integer == ignored_target);
  };
  returns_loss_of_tokens_ = model.eval.tensors.at(model.eval.outputs.back()).shape.empty() &&
                            std::ranges::any_of(model.eval.nodes, ignores_targets);
}

Tensors ExportedProbe::run(const Batch& batch, Mode mode) {
  const at::NoGradGuard no_grad;
  return network_.forward(batch.inputs, {.mode = mode, .side = &batch.side, .targets = &batch.targets});
}

bool ExportedProbe::gives_probabilities(Mode mode) {
  // A text has many positions, and its scores are large.
  std::vector<std::int64_t> indices(data_.info().target.has_tokens() ? 1 : 4);
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<std::int64_t>(i) % data_.size();
  const Tensor output = run(data_.gather(indices, std::nullopt), mode)[0];
  if (!output.ge(0).all().item<bool>()) return false;
  for (std::int64_t axis = 1; axis < output.dim(); ++axis) {
    if (output.size(axis) > 1 && output.sum(axis).sub(1).abs().le(1e-3).all().item<bool>()) return true;
  }
  return false;
}

Tensor ExportedProbe::result_before(std::int64_t cut, const Tensor& ids) {
  const Batch batch{.inputs = {ids.clone()}, .targets = ids.clone()};
  if (position_axis_) return run(batch, Mode::eval)[0].slice(*position_axis_, 0, cut).clone();
  batch.targets.slice(1, cut).fill_(ignored_target);
  return run(batch, Mode::eval).back();
}

void ExportedProbe::require_causal() {
  if (!position_axis_ && !returns_loss_of_tokens_) {
    throw BadKey("",
                 "returns no scores for each position, so nothing shows that it does not read the next token from its "
                 "input; make forward return them first, or set accept: later_tokens");
  }
  const Tensor ids = data_.gather(std::array<std::int64_t, 1>{0}, std::nullopt).inputs[0];
  // An odd cut falls inside any block of positions whose size is even.
  for (const std::int64_t cut : {std::int64_t{1}, (ids.size(1) / 4 * 2) + 1}) {
    if (cut >= ids.size(1) || data_.info().target.num_classes < 2) continue;
    const Tensor changed = ids.clone();
    changed.slice(1, cut).fill_(ids[0][cut].item<std::int64_t>() == 0 ? 1 : 0);
    if (is_about_same(result_before(cut, ids), result_before(cut, changed))) continue;
    throw BadKey("",
                 "its output for a position changes with later tokens, so it would read the next token from its "
                 "input; give it a causal mask, or for a masked language model from transformers, ",
                 export_remedy, ". If it is meant, set accept: later_tokens");
  }
}

}  // namespace trainctl
