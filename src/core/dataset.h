#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/random.h"
#include "core/batch.h"
#include "core/data_identity.h"
#include "core/data_info.h"

namespace trainctl {

/// From a position in an epoch to the index of its sample.
using SampleOrder = std::function<std::int64_t(std::int64_t position)>;

SampleOrder listed_order(std::vector<std::int64_t> indices);

/// Samples by index. It is read from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;
  virtual const DataInfo& info() const = 0;
  /// It may read all the samples, so ask once.
  virtual DataIdentity identify() const = 0;
  /// The sample's class, for a stratified split.
  virtual std::int64_t label(std::int64_t index) const = 0;
  /// Its class in one of the parts of named targets.
  virtual std::int64_t label_in(std::size_t /*part*/, std::int64_t index) const { return label(index); }
  /// With `augmentation`, sample i is augmented by draws from `augmentation->with(i)`.
  virtual Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const = 0;
  /// Where the user finds the sample, such as a line or a file, without the folders above. Empty if that is not known.
  virtual std::string origin(std::int64_t /*index*/) const { return {}; }
  /// How many tokens the samples have, without padding.
  virtual std::int64_t count_tokens(std::span<const std::int64_t> /*indices*/) const { return 0; }

  /// A random order of the first `count` samples.
  virtual SampleOrder shuffled(std::int64_t count, RandomKey key) const;

  /// Whether it is running text or a stream. Then its tail is held out, and no one goes through its labels.
  virtual bool is_sequential() const { return false; }

  /// For retrieval: further texts that evaluation searches among. Null for none.
  virtual std::shared_ptr<const Dataset> corpus() const { return nullptr; }

  /// The same samples with preprocessing fitted on `indices` alone. Null if there is nothing to fit.
  virtual std::shared_ptr<const Dataset> fitted_on(std::span<const std::int64_t> /*indices*/) const { return nullptr; }
};

}  // namespace trainctl
