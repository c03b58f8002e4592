#include "data/holdout.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "core/dataset.h"

namespace trainctl {
namespace {

class Subset final : public Dataset {
 public:
  Subset(DatasetPtr whole, std::vector<std::int64_t> members)
      : whole_(std::move(whole)), members_(std::move(members)) {}

  std::int64_t size() const override { return std::ssize(members_); }
  const DataInfo& info() const override { return whole_->info(); }
  std::int64_t label(std::int64_t index) const override { return whole_->label(member(index)); }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    std::vector<std::int64_t> in_whole(indices.size());
    std::ranges::transform(indices, in_whole.begin(), [&](std::int64_t index) { return member(index); });
    return whole_->gather(in_whole, augmentation);
  }

 private:
  std::int64_t member(std::int64_t index) const { return members_.at(static_cast<std::size_t>(index)); }

  DatasetPtr whole_;
  std::vector<std::int64_t> members_;
};

void report_absent_classes(const Dataset& dataset, const std::vector<std::int64_t>& held_out) {
  const DataInfo& info = dataset.info();
  std::vector<std::string> absent = info.class_names;
  for (const std::int64_t index : held_out) {
    if (!absent.empty()) absent.at(static_cast<std::size_t>(dataset.label(index))).clear();
  }
  std::erase(absent, "");
  if (!absent.empty()) {
    log::warning("val_fraction holds out no sample of ", few_of(absent), ", so the metrics say nothing of that");
  }
}

}  // namespace

Holdout hold_out(const DatasetPtr& dataset, double fraction, RandomKey key) {
  require_memory(40 * static_cast<double>(dataset->size()), "splitting the data", "use fewer samples");
  std::vector<std::int64_t> order(static_cast<std::size_t>(dataset->size()));
  std::iota(order.begin(), order.end(), 0);
  key.shuffle(order);
  std::vector<std::pair<std::int64_t, std::int64_t>> labelled;
  labelled.reserve(order.size());
  for (const std::int64_t index : order) labelled.emplace_back(dataset->label(index), index);
  std::ranges::stable_sort(labelled, {}, [](const auto& sample) { return sample.first; });

  // Going through the classes in turn, take a sample whenever the share taken falls behind.
  std::vector<std::int64_t> kept;
  std::vector<std::int64_t> held_out;
  double seen = 0;
  for (const auto& [label, index] : labelled) {
    (std::ssize(held_out) < std::llround(++seen * fraction) ? held_out : kept).push_back(index);
  }
  if (kept.empty() || held_out.empty()) {
    throw Error(ExitCode::bad_recipe, "val_fraction: ", fraction, " of ", order.size(), " samples leaves none for ",
                kept.empty() ? "training; lower it" : "evaluation; raise it");
  }
  report_absent_classes(*dataset, held_out);
  std::ranges::sort(kept);
  std::ranges::sort(held_out);
  const DatasetPtr fitted = dataset->fitted_on(kept);
  const DatasetPtr& whole = fitted ? fitted : dataset;
  return {std::make_shared<Subset>(whole, std::move(kept)), std::make_shared<Subset>(whole, std::move(held_out))};
}

}  // namespace trainctl
