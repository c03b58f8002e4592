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

  /// Folds a layer, and notes an adapter's change, to measure how much of it outlasts rounding.
  void fold(const Child& child);
  /// It is rounded as it is written, and throws then if a value is too large for the type. This must outlive it.
  StoredTensor rounded(const std::string& name, const Tensor& tensor);
  /// Once all is written: logs what has been done, if any value has changed.
  void report() const;

 private:
  Tensor round_piece(const std::string& name, const Tensor& exact, std::int64_t first);
  void measure(const Tensor& change, const Tensor& exact, const Tensor& rounded);

  ExportDtype target_;
  bool is_stochastic_;
  std::map<const void*, TensorSource> changes_;  ///< By the weights that they were added to.
  bool has_rounded_ = false;
  /// Inner products with the adapters' change: of itself, and of what each kind of rounding leaves of it.
  double change_ = 0;
  double kept_ = 0;
  double kept_by_nearest_ = 0;
};

}  // namespace trainctl
