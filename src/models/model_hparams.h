#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "config/fields.h"
#include "core/data_info.h"
#include "nn/initializers.h"

namespace trainctl {

class Graph;
struct Model;

struct ModelHparams : Hparams {
  static const Registry& registry();

  /// An initialised model for this data. Throws if the two do not suit each other.
  virtual Model build(const DataInfo& data, RandomKey key) const = 0;
  /// The metrics that its objective gives.
  virtual std::vector<std::string> metric_names() const = 0;
  /// How many classes that model tells apart.
  virtual std::int64_t classes_for(const DataInfo& data) const = 0;
};

/// A model that maps one input to class scores.
struct ClassifierHparams : ModelHparams {
  std::optional<std::int64_t> num_classes;
  std::vector<Initializer> initializers;

  void describe(Fields& f) override;
  Model build(const DataInfo& data, RandomKey key) const final;
  std::vector<std::string> metric_names() const final;
  std::int64_t classes_for(const DataInfo& data) const final { return num_classes.value_or(data.num_classes); }

  virtual Graph layers(const DataInfo& data, std::int64_t classes) const = 0;

 protected:
  /// The channels of the data's images, which must be at least `least_side` pixels high and wide.
  static std::int64_t image_channels(const DataInfo& data, std::string_view model, std::int64_t least_side);
};

}  // namespace trainctl
