#include "data/table/table_dataset.h"

#include <numeric>

#include "core/dataset.h"
#include "data/table/table_fitting.h"
#include "data/table/table_inputs.h"
#include "data/table/table_targets.h"

namespace trainctl {

namespace {

struct Fitting {
  bool features = true;
  bool target = true;
  std::optional<std::int64_t> max_categories;
  ModelNeeds needs;
};

DataInfo fitted_info(const TableRows& rows, DataInfo info, const Fitting& fitting,
                     std::span<const std::int64_t> indices) {
  if (fitting.features) fit_features(rows, indices, fitting.max_categories, fitting.needs, info);
  if (fitting.target) fit_targets(rows, indices, fitting.needs, info);
  info.target.is_weighted = rows.plan().weight.has_value();
  return info;
}

class TableDataset final : public Dataset {
 public:
  TableDataset(std::shared_ptr<const TableRows> rows, DataInfo info, const Fitting& fitting,
               std::span<const std::int64_t> indices)
      : rows_(std::move(rows)),
        info_(fitted_info(*rows_, std::move(info), fitting, indices)),
        fitting_(fitting),
        inputs_(*rows_, info_),
        targets_(*rows_, info_.target) {}

  std::int64_t size() const override { return rows_->size(); }
  const DataInfo& info() const override { return info_; }
  DataIdentity identify() const override { return rows_->identify(); }
  std::int64_t label(std::int64_t index) const override { return targets_.label(targets_.stratified_part(), index); }
  std::int64_t label_in(std::size_t part, std::int64_t index) const override { return targets_.label(part, index); }
  std::string origin(std::int64_t index) const override { return rows_->origin(index); }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> /*augmentation*/) const override {
    Batch batch{.inputs = inputs_.gather(indices)};
    targets_.gather(indices, batch);
    return batch;
  }

  DatasetPtr fitted_on(std::span<const std::int64_t> indices) const override {
    return fitting_.features || fitting_.target ? std::make_shared<TableDataset>(rows_, info_, fitting_, indices)
                                                : nullptr;
  }

 private:
  std::shared_ptr<const TableRows> rows_;
  DataInfo info_;
  Fitting fitting_;
  TableInputs inputs_;
  TableTargets targets_;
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
