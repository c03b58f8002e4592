#include "data/table/table_dataset.h"

#include <ATen/ops/empty.h>

#include <numeric>

#include "core/dataset.h"
#include "data/table/table_fitting.h"
#include "data/target_reader.h"
#include "kernels/cpu/threads.h"

namespace trainctl {

namespace {

struct Fitting {
  bool features = true;
  bool target = true;
  std::optional<std::int64_t> max_categories;
  ModelNeeds needs;
};

class TableDataset final : public Dataset {
 public:
  TableDataset(std::shared_ptr<const TableRows> rows, DataInfo info, const Fitting& fitting,
               std::span<const std::int64_t> indices)
      : rows_(std::move(rows)), info_(std::move(info)), fitting_(fitting) {
    if (fitting.features) fit_features(*rows_, indices, fitting.max_categories, info_);
    if (fitting.target) fit_target(*rows_, indices, fitting.needs, info_);
    for (std::size_t input = 0; input < rows_->plan().inputs.size(); ++input) encoders_.push_back(encoder_for(input));
    if (rows_->plan().reader) {
      bind_reader();
    } else {
      number_classes();
    }
  }

  std::int64_t size() const override { return rows_->size(); }
  const DataInfo& info() const override { return info_; }
  DataIdentity identify() const override { return rows_->identify(); }
  std::int64_t label(std::int64_t index) const override {
    if (encode_targets_) return static_cast<std::int64_t>(rows_->target(index));
    return labels_.empty() ? 0 : labels_[static_cast<std::size_t>(rows_->target(index))];
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> /*augmentation*/) const override {
    const std::int64_t count = std::ssize(indices);
    Batch batch{.inputs = {kernels::empty_floats({count, info_.input_shape[0]})}};
    float* out = kernels::floats(batch.inputs[0]);
    std::fill_n(out, batch.inputs[0].numel(), 0);
    for (const std::int64_t index : indices) {
      const float* cell = rows_->row(index);
      for (const Encoder& encoder : encoders_) out = encoder.write(*cell++, out);
    }
    if (!rows_->plan().target) return batch;
    if (encode_targets_) {
      std::vector<std::string_view> keys;
      keys.reserve(indices.size());
      for (const std::int64_t index : indices) {
        keys.emplace_back(rows_->class_keys().keys[static_cast<std::size_t>(rows_->target(index))]);
      }
      batch.targets = encode_targets_(keys);
    } else if (info_.target.has_classes()) {
      batch.targets = at::empty({count}, at::kLong);
      std::ranges::transform(indices, batch.targets.data_ptr<std::int64_t>(),
                             [&](std::int64_t index) { return label(index); });
    } else {
      batch.targets = kernels::empty_floats({count, 1});
      std::ranges::transform(indices, kernels::floats(batch.targets), [&](std::int64_t index) {
        return static_cast<float>((rows_->target(index) - info_.target.mean) / info_.target.stddev);
      });
    }
    return batch;
  }

  DatasetPtr fitted_on(std::span<const std::int64_t> indices) const override {
    return fitting_.features || fitting_.target ? std::make_shared<TableDataset>(rows_, info_, fitting_, indices)
                                                : nullptr;
  }

 private:
  /// Turns one stored cell into its inputs, which start out as zeros.
  struct Encoder {
    std::int64_t width = 1;
    double mean = 0;
    double scale = 1;
    std::optional<ValueRange> range;  ///< Less the origin, as is the mean.
    std::vector<std::int64_t> slots;  ///< For each category's code; -1 for one that has no input.

    float* write(float cell, float* out) const {
      if (!slots.empty()) {
        if (const std::int64_t slot = slots[static_cast<std::size_t>(cell)]; slot >= 0) out[slot] = 1;
      } else if (!std::isnan(cell)) {
        out[0] = static_cast<float>(((range ? range->clipped(cell) : cell) - mean) * scale);
      } else if (width > 1) {
        out[1] = 1;
      }
      return out + width;
    }
  };

  Encoder encoder_for(std::size_t input) const {
    const Feature& feature = info_.table->features[input];
    const Vocabulary& vocabulary = rows_->vocabulary(input);
    Encoder encoder{.width = feature.width(),
                    .mean = feature.mean - feature.origin,
                    .scale = 1 / feature.stddev,
                    .slots = std::vector<std::int64_t>(vocabulary.keys.size(), -1)};
    if (feature.range) {
      encoder.range = {feature.range->least - feature.origin, feature.range->greatest - feature.origin};
    }
    for (std::size_t slot = 0; slot < feature.categories.size(); ++slot) {
      const auto code = vocabulary.codes.find(feature.categories[slot]);
      if (code != vocabulary.codes.end()) {
        encoder.slots[static_cast<std::size_t>(code->second)] = static_cast<std::int64_t>(slot);
      }
    }
    return encoder;
  }

  /// Every key is tried now, so that none fails in mid-run.
  void bind_reader() {
    encode_targets_ = rows_->plan().reader->encoder(info_.target);
    const std::vector<std::string>& keys = rows_->class_keys().keys;
    for (std::size_t code = 0; code < keys.size(); ++code) {
      try {
        encode_targets_(std::array<std::string_view, 1>{keys[code]});
      } catch (const BadValue& error) {
        throw Error(ExitCode::bad_data, rows_->classes()[code].first_place, ": ", error.what());
      }
    }
  }

  void number_classes() {
    const std::optional<TableColumn>& target = rows_->plan().target;
    if (!target) return;
    std::unordered_map<std::string, std::int64_t> known;
    for (std::int64_t label = 0; label < info_.target.num_classes; ++label) {
      known[CellRules::category({info_.target.name_of(label)}, target->notation)] = label;
    }
    for (const std::string& key : rows_->class_keys().keys) {
      if (!known.contains(key)) {
        const TableRows::Class& stranger = rows_->classes()[labels_.size()];
        throw Error(ExitCode::bad_data, stranger.first_place, ": column ", target->name, ": ",
                    in_quotes(stranger.spellings.begin()->first), " is none of the model's classes (",
                    few_of(info_.target.names), "); correct it, or train a new head with load_ignore_keys");
      }
      labels_.push_back(known.at(key));
    }
  }

  std::shared_ptr<const TableRows> rows_;
  DataInfo info_;
  Fitting fitting_;
  std::vector<Encoder> encoders_;
  TargetReader::Encoder encode_targets_;
  std::vector<std::int64_t> labels_;  ///< For each class's code.
};

}  // namespace

DatasetPtr table_dataset(std::shared_ptr<const TableRows> rows, const TableUse& use,
                         std::optional<std::int64_t> max_categories) {
  const TablePlan& plan = rows->plan();
  DataInfo info = use.fitted != nullptr ? *use.fitted : DataInfo{.kind = DataKind::table};
  if (use.fits_target) {
    info.columns = plan.columns;
    info.id = plan.id ? plan.columns[*plan.id] : "";
  }
  std::vector<std::int64_t> all(static_cast<std::size_t>(rows->size()));
  std::iota(all.begin(), all.end(), 0);
  return std::make_shared<TableDataset>(std::move(rows), std::move(info),
                                        Fitting{use.fitted == nullptr, use.fits_target, max_categories, use.needs},
                                        all);
}

}  // namespace trainctl
