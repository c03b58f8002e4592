#pragma once

#include <functional>

#include "core/objective.h"
#include "core/objective_factory.h"
#include "metrics/metric.h"

namespace trainctl {

// What objectives share that take an exported model's outputs by name.

std::vector<std::string> names_of(const NamedOutputs& outputs,
                                  const std::function<bool(const NamedOutput&)>& is_wanted = nullptr);

/// Throws BadKey for `key`, with the names that there are.
std::size_t output_named(const NamedOutputs& outputs, const std::string& name, const std::string& key);

/// A single float with a gradient. Throws BadKey for `key` if it is anything else.
std::size_t loss_named(const NamedOutputs& outputs, const std::string& name, const std::string& key);

bool is_loss(const NamedOutput& output);
/// The loss that all other losses are terms of. Nothing if there is none.
std::optional<std::size_t> total_loss(const NamedOutputs& outputs);

/// Throws BadKey if some output has weights that none of the `trained` ones reaches.
void require_all_trained(const ModelOutput& model, const std::vector<std::size_t>& trained);

/// Throws BadKey for a target that has one, since a model's own loss gets the targets in their own units.
void refuse_transform(const TargetInfo& target);

/// The single numbers that a model returns. Each is taken for a mean over its batch.
class ReturnedScalars {
 public:
  /// Their metrics measure the parts from `first_part` on. The output at `left_out` is not among them.
  ReturnedScalars(const NamedOutputs& outputs, std::size_t first_part, std::optional<std::size_t> left_out = {});

  std::vector<std::string> names() const { return names_of(metrics_.list()); }
  const MetricList& metrics() const { return metrics_.list(); }
  Tensors values(const Tensors& outputs) const;
  /// Each adds the parts.
  void score(const Tensors& outputs, const Batch& batch, Scored& scored) const;
  void add_options(MetricOptions& options) const { options.parts.resize(options.parts.size() + places_.size()); }

 private:
  std::vector<std::size_t> places_;
  RenamedMetrics metrics_;
};

/// An output as `predict` writes it. With `as_array`, single values are vectors too. Without `values`, it has no
/// samples. Throws BadKey if the output is not one for each sample, or needs the targets.
PredictedColumn output_column(const NamedOutputs& outputs, std::size_t place, const Tensors& values, bool as_array);

}  // namespace trainctl
