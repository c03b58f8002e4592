#include "data/table/table_inputs.h"

#include <algorithm>

#include "kernels/cpu/threads.h"

namespace trainctl {

TableInputs::TableInputs(const TableRows& rows, const DataInfo& info) : rows_(rows), info_(info) {
  for (std::size_t input = 0; input < rows.plan().inputs.size(); ++input) {
    width_ += encoders_.emplace_back(encoder_for(input)).width;
  }
}

float* TableInputs::Encoder::write(float cell, float* out) const {
  if (width == 0) return out;
  if (!slots.empty()) {
    const std::int64_t slot = slots[static_cast<std::size_t>(cell)];
    if (is_coded) {
      out[0] = static_cast<float>(slot + 1);
    } else if (slot >= 0) {
      out[slot] = 1;
    }
  } else if (!std::isnan(cell)) {
    out[0] = static_cast<float>(((range ? range->clipped(cell) : cell) - mean) * scale);
  } else if (width > 1) {
    out[1] = 1;
  }
  return out + width;
}

TableInputs::Encoder TableInputs::encoder_for(std::size_t input) const {
  const Feature& feature = info_.table->features[input];
  const Vocabulary& vocabulary = rows_.vocabulary(input);
  Encoder encoder{.width = feature.width(),
                  .is_coded = feature.is_coded,
                  .mean = feature.mean - feature.origin,
                  .scale = 1 / feature.stddev,
                  .slots = std::vector<std::int64_t>(vocabulary.keys.size(), -1)};
  if (feature.range) encoder.range = {feature.range->least - feature.origin, feature.range->greatest - feature.origin};
  for (std::size_t slot = 0; slot < feature.categories.size(); ++slot) {
    const auto code = vocabulary.codes.find(feature.categories[slot]);
    if (code != vocabulary.codes.end()) {
      encoder.slots[static_cast<std::size_t>(code->second)] = static_cast<std::int64_t>(slot);
    }
  }
  return encoder;
}

Tensor TableInputs::gather_features(std::span<const std::int64_t> indices) const {
  Tensor features = kernels::empty_floats({std::ssize(indices), width_});
  float* out = kernels::floats(features);
  std::fill_n(out, features.numel(), 0);
  for (const std::int64_t index : indices) {
    const float* cell = rows_.row(index);
    for (const Encoder& encoder : encoders_) out = encoder.write(*cell++, out);
  }
  return features;
}

Tensor TableInputs::gather_column(const std::string& name, std::span<const std::int64_t> indices) const {
  const std::vector<Feature>& features = info_.table->features;
  const auto input = static_cast<std::size_t>(std::ranges::find(features, name, &Feature::name) - features.begin());
  const Encoder& encoder = encoders_[input];
  Tensor values = kernels::empty_floats({std::ssize(indices), 1});
  std::ranges::transform(indices, kernels::floats(values), [&](std::int64_t index) {
    const float cell = rows_.row(index)[input];
    if (!encoder.slots.empty()) return static_cast<float>(encoder.slots[static_cast<std::size_t>(cell)] + 1);
    if (std::isnan(cell)) return static_cast<float>(features[input].mean);
    return static_cast<float>((encoder.range ? encoder.range->clipped(cell) : cell) + features[input].origin);
  });
  return encoder.is_coded ? values.to(at::kLong) : values;
}

Tensors TableInputs::gather(std::span<const std::int64_t> indices) const {
  if (info_.kind != DataKind::table || info_.inputs.empty()) return {gather_features(indices)};
  Tensors inputs;
  for (const TensorInput& input : info_.inputs) {
    inputs.push_back(input.name == row_of_features ? gather_features(indices) : gather_column(input.name, indices));
  }
  return inputs;
}

}  // namespace trainctl
