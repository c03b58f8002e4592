#include "data/arrays/array_dataset.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include <cmath>
#include <numeric>

#include "base/signals.h"
#include "core/dtype.h"
#include "data/image/byte_images.h"
#include "data/split/row_rarity.h"

namespace trainctl {

namespace {

std::vector<std::int64_t> squeezed(std::vector<std::int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

std::vector<std::int64_t> counting(std::int64_t from, std::int64_t to) {
  std::vector<std::int64_t> indices(static_cast<std::size_t>(to - from));
  std::iota(indices.begin(), indices.end(), from);
  return indices;
}

/// Of which of some values are larger than which. That outlasts a change of type or scale.
template <class T>
std::uint32_t hash_of_order(const void* sample, std::size_t count) {
  constexpr std::size_t most_values = 16;
  constexpr std::size_t least_telling = 10;
  if (count < least_telling) return 0;
  const std::size_t taken = std::min(count, most_values);
  std::array<T, most_values> values{};
  for (std::size_t i = 0; i < taken; ++i) {
    values.at(i) = static_cast<const T*>(sample)[((2 * i) + 1) * count / (2 * taken)];
  }
  std::uint64_t ranks = 0;
  for (const T value : std::span(values).first(taken)) {
    ranks = (ranks << 4U) + static_cast<std::uint64_t>(std::ranges::count_if(std::span(values).first(taken),
                                                                             [&](T other) { return other < value; }));
  }
  return static_cast<std::uint32_t>(hash_with(1, ranks));
}

/// Calls `sink` with each sample's index and key. The values are taken as `type`, if one is given.
void for_each_key(const SampleArray& array, std::optional<at::ScalarType> type, const auto& sink) {
  const std::int64_t step = std::max<std::int64_t>((1 << 16) / array.sample_size(), 1);
  for (std::int64_t start = 0; start < array.size(); start += step) {
    throw_if_stop_requested();
    Tensor part = array.gather_narrow(counting(start, std::min(start + step, array.size())));
    if (type) part = part.to(*type);
    const std::string_view bytes(static_cast<const char*>(part.const_data_ptr()), part.nbytes());
    const auto count = static_cast<std::size_t>(part.size(0));
    const std::size_t width = bytes.size() / count;
    auto* order_of = part.is_floating_point() ? hash_of_order<float> : hash_of_order<std::int32_t>;
    if (part.scalar_type() == at::kByte) order_of = hash_of_order<std::uint8_t>;
    for (std::size_t i = 0; i < count; ++i) {
      SampleKey key = key_of_bytes(bytes.substr(i * width, width));
      key.parts[SampleKey::coarse_part] = order_of(&bytes[i * width], static_cast<std::size_t>(array.sample_size()));
      sink(static_cast<std::size_t>(start) + i, key);
    }
  }
}

}  // namespace

SampleArray::SampleArray(ArrayView view, std::string name) : view_(std::move(view)), name_(std::move(name)) {
  if (!scalar_type_named(view_.dtype)) fail("has the type ", view_.dtype, "; convert it to float32");
  if (view_.shape.empty() || view_.bytes.empty()) {
    fail("has the shape ", shape_text(view_.shape), ", and so no samples; save an array with a row for each");
  }
  type_ = *scalar_type_named(view_.dtype);
  shape_ = sample_shape();
  sample_size_ = c10::multiply_integers(shape_);
}

void SampleArray::require_shape(const std::vector<std::int64_t>& shape) {
  if (squeezed(shape) != squeezed(shape_)) {
    fail("has the shape ", shape_text(view_.shape), ", but the model's samples have ", shape_text(shape),
         "; save an array with one such sample in each row");
  }
  shape_ = shape;
}

Tensor SampleArray::gather(std::span<const std::int64_t> indices, at::ScalarType type) const {
  // Bytes are copied, because a member of a zip archive need not be aligned.
  const std::size_t width = c10::elementSize(type_);
  const std::int64_t run = view_.is_fortran ? 1 : sample_size_;
  Tensor values = at::empty({std::ssize(indices), sample_size_}, type_);
  char* out = static_cast<char*>(values.data_ptr());
  for (const std::int64_t index : indices) {
    for (std::int64_t done = 0; done < sample_size_; done += run) {
      const std::int64_t first = view_.is_fortran ? index + (done * size()) : index * sample_size_;
      out += view_.bytes.copy(out, static_cast<std::size_t>(run) * width, static_cast<std::size_t>(first) * width);
    }
  }
  for (char* value = static_cast<char*>(values.data_ptr()); view_.is_big_endian && value < out; value += width) {
    std::reverse(value, value + width);
  }

  std::vector<std::int64_t> shape = view_.shape;
  shape[0] = std::ssize(indices);
  if (view_.is_fortran) {
    std::vector<std::int64_t> axes = counting(0, std::ssize(shape));
    std::reverse(shape.begin() + 1, shape.end());
    std::reverse(axes.begin() + 1, axes.end());
    values = values.view(shape).permute(axes).contiguous();
  }
  shape.resize(1);
  shape.insert(shape.end(), shape_.begin(), shape_.end());
  values = values.view(shape).to(type);
  if (type != at::kFloat || holds_integers()) return values;
  const std::span floats(values.const_data_ptr<float>(), static_cast<std::size_t>(values.numel()));
  if (const auto bad = std::ranges::find_if_not(floats, [](float value) { return std::isfinite(value); });
      bad != floats.end()) {
    fail("sample ", indices.begin()[(bad - floats.begin()) / sample_size_], " holds ", *bad,
         "; replace or remove such values");
  }
  return values;
}

SampleArray::Range SampleArray::range(double ignored) const {
  const std::int64_t step = std::max<std::int64_t>((1 << 16) / sample_size_, 1);
  Range range;
  for (std::int64_t start = 0; start < size(); start += step) {
    const Tensor part = gather(counting(start, std::min(start + step, size())), at::kDouble);
    for (const double value : std::span(part.const_data_ptr<double>(), static_cast<std::size_t>(part.numel()))) {
      if (value != ignored) {
        range = {std::min(range.least, value), std::max(range.most, value),
                 range.is_whole && value == std::floor(value)};
      }
    }
  }
  return range;
}

void SampleArray::require_float32_suffices() const {
  // A smaller feature that varies so little is more likely a constant with rounding errors.
  constexpr double least_size = 1e4;
  constexpr double largest_share_lost = 0.05;
  if (type_ != at::kDouble) return;
  const std::int64_t looked_at = std::min(size(), std::clamp<std::int64_t>((1 << 20) / sample_size_, 2, 1000));
  std::vector<std::int64_t> indices = counting(0, looked_at);
  for (std::int64_t& index : indices) index = index * size() / looked_at;
  const Tensor exact = gather(indices, at::kDouble).reshape({looked_at, -1});
  const Tensor means = exact.mean(0);
  const Tensor spreads = exact.sub(means).abs().mean(0);
  const Tensor errors = exact.to(at::kFloat).to(at::kDouble).sub(exact).abs().mean(0);
  const Tensor varies = spreads.gt(means.abs().mul(1e-12)).logical_and(means.abs().gt(least_size));
  const Tensor lost = varies.logical_and(errors.gt(spreads.mul(largest_share_lost))).nonzero();
  if (lost.numel() == 0) return;
  const auto feature = lost[0].item<std::int64_t>();
  fail("feature ", feature, " varies by about ", significant(spreads[feature].item<double>(), 2), " around ",
       significant(means[feature].item<double>(), 6),
       ", which is lost when it is read as float32; subtract its mean before you save it");
}

ArrayDataset::ArrayDataset(DataInfo info, std::vector<SampleArray> inputs, std::vector<SampleArray> targets)
    : info_(std::move(info)), inputs_(std::move(inputs)), targets_(std::move(targets)) {
  const auto require_size = [&](const SampleArray& array) {
    if (array.size() != size()) {
      array.fail("has ", counted(array.size(), "sample"), ", but the first input has ", with_commas(size()),
                 "; use arrays that belong together");
    }
  };
  std::ranges::for_each(inputs_, require_size);
  std::ranges::for_each(targets_, require_size);
  for (std::size_t part = 0; part < targets_.size(); ++part) {
    const TargetInfo& target = info_.target.each()[part];
    if (target.has_classes() && target.shape.empty()) {
      labels_[part] = targets_[part].gather(counting(0, size()), at::kLong);
    }
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (info_.inputs[i].is_integer && !inputs_[i].holds_integers()) {
      inputs_[i].fail("holds floats, but the model is trained on integers; save it as integers");
    }
  }
}

std::int64_t ArrayDataset::label(std::int64_t index) const {
  return labels_.empty() ? 0 : label_in(labels_.begin()->first, index);
}

std::int64_t ArrayDataset::label_in(std::size_t part, std::int64_t index) const {
  return labels_.contains(part) ? std::max<std::int64_t>(labels_.at(part).const_data_ptr<std::int64_t>()[index], 0) : 0;
}

DataIdentity ArrayDataset::identify() const {
  DataIdentity identity{.is_common = find_common_samples()};
  identity.keys.resize(static_cast<std::size_t>(size()));
  for (const SampleArray& input : inputs_) {
    for_each_key(input, std::nullopt, [&](std::size_t index, const SampleKey& own) {
      SampleKey& key = identity.keys[index];
      key.inputs = hash_with(key.inputs, own.inputs);
      std::ranges::transform(key.parts, own.parts, key.parts.begin(),
                             [](auto all, auto one) { return (all * 31) + one; });
    });
  }
  if (!targets_.empty()) identity.targets.resize(identity.keys.size());
  for (std::size_t part = 0; part < targets_.size(); ++part) {
    for_each_key(targets_[part], info_.target.each()[part].has_classes() ? at::kInt : at::kFloat,
                 [&](std::size_t index, const SampleKey& own) {
                   identity.targets[index] = part == 0 ? own.inputs : hash_with(identity.targets[index], own.inputs);
                 });
  }
  identity.fingerprint = hex(hash_of_samples(identity));
  return identity;
}

/// Only samples of a few values can be equal by chance.
std::vector<bool> ArrayDataset::find_common_samples() const {
  constexpr std::size_t most_values = 64;
  constexpr std::int64_t step = 4096;
  std::size_t width = 0;
  for (const SampleArray& input : inputs_) width += static_cast<std::size_t>(input.sample_size());
  if (width > most_values) return {};
  const auto for_each_row = [&](const std::vector<std::int64_t>& indices, const auto& action) {
    std::vector<Tensor> parts(inputs_.size());
    std::ranges::transform(inputs_, parts.begin(), [&](const SampleArray& input) {
      return input.gather(indices, at::kFloat).reshape({std::ssize(indices), -1});
    });
    const Tensor rows = at::cat(parts, 1);
    for (std::size_t i = 0; i < indices.size(); ++i) {
      action(std::span(rows.const_data_ptr<float>() + (i * width), width));
    }
  };
  RowRarity rarity(size(), width);
  std::vector<std::int64_t> observed;
  for (std::int64_t index = 0; index < size(); index += rarity.stride()) observed.push_back(index);
  for_each_row(observed, [&](std::span<const float> row) { rarity.observe(row); });
  std::vector<bool> is_common;
  for (std::int64_t start = 0; start < size(); start += step) {
    for_each_row(counting(start, std::min(start + step, size())),
                 [&](std::span<const float> row) { is_common.push_back(rarity.is_common(row)); });
  }
  return is_common;
}

Batch ArrayDataset::gather(std::span<const std::int64_t> indices, std::optional<RandomKey> /*augmentation*/) const {
  Batch batch;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor& input =
        batch.inputs.emplace_back(inputs_[i].gather(indices, info_.inputs[i].is_integer ? at::kLong : at::kFloat));
    if (!info_.inputs[i].is_integer && info_.divisor != 1) input.div_(info_.divisor);
  }
  for (std::size_t channel = 0; channel < std::min(info_.mean.size(), info_.stddev.size()); ++channel) {
    batch.inputs[0].select(1, static_cast<std::int64_t>(channel)).sub_(info_.mean[channel]).div_(info_.stddev[channel]);
  }
  for (std::size_t part = 0; part < targets_.size(); ++part) {
    const TargetInfo& target = info_.target.each()[part];
    Tensor values = targets_[part].gather(indices, target.has_classes() ? at::kLong : at::kFloat);
    if (target.transform == TargetTransform::identity && target.is_scaled()) {
      values = targets_[part].gather(indices, at::kDouble).sub(target.mean).div(target.stddev).to(at::kFloat);
    }
    (info_.target.is_named() ? batch.side[target.side_name()] : batch.targets) = values;
  }
  return batch;
}

std::shared_ptr<const Dataset> ArrayDataset::fitted_on(std::span<const std::int64_t> indices) const {
  if (!fits_target_scale_) return nullptr;
  const SampleArray& array = targets_[0];
  const auto mean_of = [&](const auto& term) {
    const auto step = static_cast<std::size_t>(std::max<std::int64_t>((1 << 16) / array.sample_size(), 1));
    double sum = 0;
    for (std::size_t first = 0; first < indices.size(); first += step) {
      const auto part = indices.subspan(first, std::min(step, indices.size() - first));
      array.gather(part, at::kFloat);  // It names a sample that is not finite.
      const Tensor terms = term(array.gather(part, at::kDouble));
      sum += terms.sum().item<double>();
    }
    return sum / static_cast<double>(std::ssize(indices) * array.sample_size());
  };
  const double mean = mean_of([](const Tensor& values) { return values; });
  const double variance = mean_of([&](const Tensor& values) { return values.sub(mean).square(); });
  const auto fitted = std::make_shared<ArrayDataset>(*this);
  fitted->info_.target.mean = mean;
  fitted->info_.target.stddev = variance > 0 ? std::sqrt(variance) : 1;
  return fitted;
}

std::shared_ptr<const Dataset> ArrayDataset::with_scaled_targets() const {
  ArrayDataset scaled = *this;
  scaled.fits_target_scale_ = true;
  return scaled.fitted_on(counting(0, size()));
}

}  // namespace trainctl
