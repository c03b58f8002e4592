#pragma once

#include <map>
#include <string>

#include "nn/precision/frozen_dtype.h"
#include "nn/precision/gaudi_config.h"

namespace trainctl {

enum class Precision : std::uint8_t { amp, fp32, bf16, fp16 };
template <>
inline constexpr std::array<std::string_view, 4> enum_names<Precision> = {"amp", "fp32", "bf16", "fp16"};

/// The top-level keys that decide the types of a model's arithmetic.
struct PrecisionSettings {
  Precision named = Precision::amp;
  bool allow_tf32 = false;
  std::optional<FrozenDtype> frozen_dtype;
  Section<GaudiConfig> gaudi_config;

  void describe(Fields& f);
  void resolve(Checker& check) const;

  PrecisionPolicy policy() const { return gaudi_config ? PrecisionPolicy(*gaudi_config) : PrecisionPolicy::usual(); }
  /// Never amp, which stands for `amp_type`.
  Precision resolved(Precision amp_type) const;

  /// Replaces the list at `key` by the file that its variables name, if one of them is among `variables`.
  void take_list(std::string_view key, const std::map<std::string, std::string>& variables, bool may_use_gpu);
};

}  // namespace trainctl
