#include "export/weight_rounding.h"

#include <limits>

#include "base/error.h"
#include "base/log.h"
#include "kernels/random_fill.h"
#include "models/hub/pretrained.h"
#include "nn/layers/lora_layer.h"

namespace trainctl {
namespace {

at::ScalarType scalar_type_of(ExportDtype dtype) {
  if (dtype == ExportDtype::fp32) return at::kFloat;
  return dtype == ExportDtype::fp16 ? at::kHalf : at::kBFloat16;
}

std::string dtype_text(ExportDtype dtype) { return Codec<ExportDtype>::write(dtype).text; }

Tensor rounded_stochastically(const Tensor& exact, const Tensor& nearest, const Tensor& draws) {
  const Tensor near = nearest.to(at::kFloat);
  const Tensor error = exact.sub(near);
  const Tensor outwards = error.sign().mul_(std::numeric_limits<float>::max()).to(nearest.scalar_type());
  const Tensor other = nearest.nextafter(outwards);
  const Tensor odds = error.div(other.to(at::kFloat).sub_(near));
  return other.where(draws.lt(odds), nearest);
}

double inner_product(const Tensor& first, const Tensor& second) { return first.mul(second).sum().item<double>(); }

}  // namespace

ExportDtype source_dtype(const Model& model) {
  const auto stored = model.assets.find(source_dtype_asset);
  if (stored == model.assets.end()) return ExportDtype::fp32;
  return stored->second == "F16" ? ExportDtype::fp16 : ExportDtype::bf16;
}

std::string torch_name(ExportDtype dtype) {
  if (dtype == ExportDtype::fp32) return "float32";
  return dtype == ExportDtype::fp16 ? "float16" : "bfloat16";
}

// Within its range, fp16 has every number of bf16.
WeightRounding::WeightRounding(ExportDtype target, ExportDtype source)
    : target_(target), is_stochastic_(source == target || source == ExportDtype::bf16) {}

void WeightRounding::fold(const Child& child) {
  const auto* adapted = dynamic_cast<const LoraLayer*>(child.layer);
  if (adapted != nullptr) changes_.try_emplace(adapted->base().weight.unsafeGetTensorImpl(), adapted->change());
  child.layer->fold();
}

StoredTensor WeightRounding::rounded(const std::string& name, const Tensor& tensor) {
  const TensorSource source = source_of(tensor);
  if (!tensor.is_floating_point()) return stored_tensor(tensor);
  if (target_ == ExportDtype::fp32) return stored_tensor(source.converted(tensor.scalar_type()), tensor.sizes());
  const auto found = changes_.find(tensor.unsafeGetTensorImpl());
  const TensorSource change = found != changes_.end() ? found->second : TensorSource();
  const auto read = [this, name, source, change](std::int64_t first, std::int64_t count) {
    const Tensor exact = source.read(first, count).to(at::kFloat);
    Tensor piece = round_piece(name, exact, first);
    if (change) measure(change.read(first, count), exact, piece);
    return piece;
  };
  return stored_tensor({scalar_type_of(target_), read}, tensor.sizes());
}

void WeightRounding::measure(const Tensor& change, const Tensor& exact, const Tensor& rounded) {
  const Tensor before = exact.sub(change);
  change_ += inner_product(change, change);
  kept_by_nearest_ += inner_product(change, exact.to(rounded.scalar_type()).sub(before));
  kept_ += inner_product(change, rounded.sub(before));
}

Tensor WeightRounding::round_piece(const std::string& name, const Tensor& exact, std::int64_t first) {
  Tensor nearest = exact.to(scalar_type_of(target_));
  if (nearest.to(at::kFloat).equal(exact)) return nearest;

  const Tensor overflows = nearest.isinf().logical_and_(exact.isfinite());
  if (overflows.any().item<bool>()) {
    const auto value = exact.masked_select(overflows)[0].item<double>();
    throw Error(ExitCode::bad_recipe, "--dtype: ", name, " holds ", significant(value, 6), ", which is too large for ",
                dtype_text(target_), "; add --dtype ", target_ == ExportDtype::fp16 ? "bf16 or --dtype " : "", "fp32");
  }
  has_rounded_ = true;
  if (!is_stochastic_) return nearest;
  const TensorSource draws = kernels::uniform_source(RandomKey().with(name), 0, 1);
  return rounded_stochastically(exact, nearest, draws.read(first, exact.numel()));
}

void WeightRounding::report() const {
  if (!has_rounded_) return;
  const auto share = [&](double kept) { return fixed(100 * kept / change_, 0) + '%'; };
  std::string message = "the weights are rounded to " + dtype_text(target_);
  if (is_stochastic_) message += " stochastically, so that small trained changes are not lost";
  if (is_stochastic_ && change_ > 0) {
    message += cat(": they keep ", share(kept_), " of the adapters' change, where the nearest values would keep ",
                   share(kept_by_nearest_));
  }
  log::info(message, "; --dtype fp32 is exact");
}

}  // namespace trainctl
