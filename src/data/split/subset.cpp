#include "data/split/subset.h"

#include <algorithm>

#include "data/text/text_rows.h"

namespace trainctl {
namespace {

class Subset : public Dataset {
 public:
  Subset(DatasetPtr whole, std::int64_t size, SampleOrder member)
      : whole_(std::move(whole)), size_(size), member_(std::move(member)) {}

  std::int64_t size() const final { return size_; }
  const DataInfo& info() const final { return whole_->info(); }
  std::int64_t label(std::int64_t index) const final { return whole_->label(member_(index)); }
  std::int64_t label_in(std::size_t part, std::int64_t index) const final {
    return whole_->label_in(part, member_(index));
  }
  std::string origin(std::int64_t index) const final { return whole_->origin(member_(index)); }
  DatasetPtr corpus() const final { return whole_->corpus(); }
  bool is_sequential() const final { return whole_->is_sequential(); }

  DataIdentity identify() const final {
    std::uint64_t hash = xxh3_bits(whole_->identify().fingerprint);
    for (std::int64_t index = 0; index < size_; ++index) {
      hash = hash_with(hash, static_cast<std::uint64_t>(member_(index)));
    }
    return {.fingerprint = hex(hash)};
  }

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

struct Head final : Subset {
  Head(DatasetPtr whole, std::int64_t size) : Subset(std::move(whole), size, std::identity()) {}
  SampleOrder shuffled(std::int64_t count, RandomKey key) const override { return whole().shuffled(count, key); }
};

}  // namespace

DatasetPtr subset(DatasetPtr whole, std::vector<std::int64_t> members) {
  const std::int64_t size = std::ssize(members);
  if (size == 0) return nullptr;
  return std::make_shared<Subset>(std::move(whole), size, [members = std::move(members)](std::int64_t index) {
    return members.at(static_cast<std::size_t>(index));
  });
}

DatasetPtr head_of(DatasetPtr whole, std::int64_t count) {
  return count > 0 ? std::make_shared<Head>(std::move(whole), count) : nullptr;
}

DatasetPtr tail_after(DatasetPtr whole, std::int64_t count) {
  const std::int64_t size = whole->size() - count;
  if (size <= 0) return nullptr;
  return std::make_shared<Subset>(std::move(whole), size, [count](std::int64_t index) { return count + index; });
}

std::vector<std::int64_t> members_on(Side side, const std::vector<Side>& sides) {
  std::vector<std::int64_t> members;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    if (sides[i] == side) members.push_back(static_cast<std::int64_t>(i));
  }
  return members;
}

DatasetPtr part_on(Side side, const std::vector<Side>& sides, const DatasetPtr& whole, const DataIdentity& identity) {
  if (identity.starts.empty()) return subset(whole, members_on(side, sides));
  std::vector<TokenRange> ranges;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    if (sides[i] != side) continue;
    if (i == 0 || sides[i - 1] != side) ranges.push_back({.begin = identity.starts[i]});
    ranges.back().end = identity.starts[i + 1];
  }
  const DatasetPtr part = dynamic_cast<const TextWindows&>(*whole).over(std::move(ranges));
  return part->size() > 0 ? part : nullptr;
}

}  // namespace trainctl
