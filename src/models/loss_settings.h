#pragma once

#include "config/fields.h"
#include "core/data_info.h"
#include "nn/loss.h"

namespace trainctl {

class Dataset;
class Objective;

/// Null, `balanced`, a list in the order of the classes, or a mapping from class names.
struct ClassWeights {
  Node written;
};

template <>
struct Codec<ClassWeights> {
  static ValueType type() { return {.scalar = ValueType::Scalar::any, .is_optional = true}; }
  static ClassWeights read(const Node& node);
  static Node write(const ClassWeights& weights) { return weights.written; }
};

/// A model's keys that choose what it is trained for.
struct LossSettings {
  std::optional<Loss> loss;
  ClassWeights class_weights;

  void describe(Fields& f);
  bool is_default() const { return !loss && class_weights.written.is_none(); }

  /// How many numbers the model's last layer gives.
  std::int64_t outputs_for(const DataInfo& data, std::int64_t classes) const;
  /// For a model that gives `output_shape` for one sample. Throws BadKey if that, or the loss, does not suit the data.
  std::unique_ptr<Objective> objective(const DataInfo& data, const std::vector<std::int64_t>& output_shape,
                                       const Dataset* training_data, std::int64_t declared_classes = 0) const;
};

}  // namespace trainctl
