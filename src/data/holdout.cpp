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

class Subset : public Dataset {
 public:
  Subset(DatasetPtr whole, std::int64_t size, SampleOrder member)
      : whole_(std::move(whole)), size_(size), member_(std::move(member)) {}

  std::int64_t size() const final { return size_; }
  const DataInfo& info() const final { return whole_->info(); }
  std::int64_t label(std::int64_t index) const final { return whole_->label(member_(index)); }
  bool is_sequential() const final { return whole_->is_sequential(); }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const final {
    return whole_->gather(in_whole(indices), augmentation);
  }
  std::int64_t count_tokens(std::span<const std::int64_t> indices) const final {
    return whole_->count_tokens(in_whole(indices));
  }

 protected:
  const Dataset& whole() const { return *whole_; }

 private:
  std::vector<std::int64_t> in_whole(std::span<const std::int64_t> indices) const {
    std::vector<std::int64_t> members(indices.size());
    std::ranges::transform(indices, members.begin(), std::cref(member_));
    return members;
  }

  DatasetPtr whole_;
  std::int64_t size_;
  SampleOrder member_;
};

/// The first samples, which are shuffled in the whole's own way.
struct Head final : Subset {
  Head(DatasetPtr whole, std::int64_t size) : Subset(std::move(whole), size, std::identity()) {}
  SampleOrder shuffled(std::int64_t count, RandomKey key) const override { return whole().shuffled(count, key); }
};

DatasetPtr subset(DatasetPtr whole, std::vector<std::int64_t> members) {
  const std::int64_t size = std::ssize(members);
  return std::make_shared<Subset>(std::move(whole), size, [members = std::move(members)](std::int64_t index) {
    return members.at(static_cast<std::size_t>(index));
  });
}

Holdout hold_out_tail(const DatasetPtr& dataset, std::int64_t count) {
  const std::int64_t kept = dataset->size() - count;
  return {std::make_shared<Head>(dataset, kept),
          std::make_shared<Subset>(dataset, count, [kept](std::int64_t index) { return kept + index; })};
}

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
  const std::int64_t count = std::llround(static_cast<double>(dataset->size()) * fraction);
  if (count == 0 || count == dataset->size()) {
    throw Error(ExitCode::bad_recipe, "val_fraction: ", fraction, " of ", dataset->size(), " samples leaves none for ",
                count > 0 ? "training; lower it" : "evaluation; raise it");
  }
  if (dataset->is_sequential()) return hold_out_tail(dataset, count);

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
  report_absent_classes(*dataset, held_out);
  std::ranges::sort(kept);
  std::ranges::sort(held_out);
  const DatasetPtr fitted = dataset->fitted_on(kept);
  const DatasetPtr& whole = fitted ? fitted : dataset;
  return {subset(whole, std::move(kept)), subset(whole, std::move(held_out))};
}

}  // namespace trainctl
