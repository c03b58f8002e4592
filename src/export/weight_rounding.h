#pragma once

#include "core/model.h"
#include "export/export_dtype.h"

namespace trainctl {

/// That of the pretrained weights that the model started from. fp32 if there were none.
ExportDtype source_dtype(const Model& model);

/// As config.json writes it.
std::string torch_name(ExportDtype dtype);

/// Gives float32 weights an export's type.
///
/// Weights that came in that type are numbers of it, and training moves many by less than half the gap to the next.
/// Rounding to the nearest would put those back where they began. So they go to either neighbour, with the odds that
/// keep the expected value (stochastic rounding; Gupta and others, 2015). The draws follow from the tensor's name.
class WeightRounding {
 public:
  WeightRounding(ExportDtype target, ExportDtype source);

  /// Folds a layer in place, and measures how much of an adapter's change outlasts rounding.
  void fold(const Child& child);
  /// Throws if a value is too large for the type.
  Tensor rounded(const std::string& name, const Tensor& tensor);
  /// Logs what has been done, if any value has changed.
  void report() const;

 private:
  ExportDtype target_;
  bool is_stochastic_;
  bool has_rounded_ = false;
  /// Inner products with the adapters' change: of itself, and of what each kind of rounding leaves of it.
  double change_ = 0;
  double kept_ = 0;
  double kept_by_nearest_ = 0;
};

}  // namespace trainctl
