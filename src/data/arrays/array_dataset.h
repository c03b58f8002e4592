#pragma once

#include "core/dataset.h"
#include "io/tensors/array_file.h"

namespace trainctl {

/// An array on disk whose first dimension counts samples. Only the samples asked for are read.
class SampleArray {
 public:
  /// `name` is for errors.
  SampleArray(ArrayView view, std::string name);

  std::int64_t size() const { return view_.shape[0]; }
  std::vector<std::int64_t> sample_shape() const { return {view_.shape.begin() + 1, view_.shape.end()}; }
  bool holds_integers() const { return !c10::isFloatingType(type_); }

  /// Throws unless a sample has this shape, but for lengths of 1. From then on it is read so.
  void require_shape(const std::vector<std::int64_t>& shape);

  /// The samples at `indices`, converted to `type`. Throws if one is not finite.
  Tensor gather(std::span<const std::int64_t> indices, at::ScalarType type) const;

  /// As bytes if it holds those, and else as int32 or float32, so that the width of the stored type does not matter.
  Tensor gather_narrow(std::span<const std::int64_t> indices) const {
    const at::ScalarType wide = holds_integers() ? at::kInt : at::kFloat;
    return gather(indices, type_ == at::kByte ? type_ : wide);
  }
  std::int64_t sample_size() const { return sample_size_; }

  struct Range {
    double least = 0;
    double most = 0;
    bool is_whole = true;
  };
  /// Of all values but `ignored`, and 0. It reads the whole array.
  Range range(double ignored) const;

  /// Throws if a feature varies so little beside its size that float32 would lose its differences.
  void require_float32_suffices() const;

  /// An integer above all the values.
  std::int64_t bound_above() const {
    return type_ == at::kByte ? 256 : static_cast<std::int64_t>(std::min(range(0).most, 1e15)) + 1;
  }

  [[noreturn]] void fail(const auto&... message) const { throw Error(ExitCode::bad_data, name_, ": ", message...); }

 private:
  ArrayView view_;
  std::string name_;
  at::ScalarType type_ = at::kFloat;
  std::vector<std::int64_t> shape_;
  std::int64_t sample_size_ = 1;
};

class ArrayDataset final : public Dataset {
 public:
  /// `targets` has an array for each, or is empty.
  ArrayDataset(DataInfo info, std::vector<SampleArray> inputs, std::vector<SampleArray> targets);

  std::int64_t size() const override { return inputs_[0].size(); }
  const DataInfo& info() const override { return info_; }
  DataIdentity identify() const override;
  std::int64_t label(std::int64_t index) const override;
  std::int64_t label_in(std::size_t part, std::int64_t index) const override;
  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override;
  std::string origin(std::int64_t index) const override { return "index " + std::to_string(index); }
  std::shared_ptr<const Dataset> fitted_on(std::span<const std::int64_t> indices) const override;

  /// The same samples with their one array of values standardised, as every split of them then is by its own part.
  std::shared_ptr<const Dataset> with_scaled_targets() const;

 private:
  std::vector<bool> find_common_samples() const;

  DataInfo info_;
  std::vector<SampleArray> inputs_;
  std::vector<SampleArray> targets_;
  std::map<std::size_t, Tensor> labels_;  ///< Of the targets that are one class a sample.
  bool fits_target_scale_ = false;
};

}  // namespace trainctl
