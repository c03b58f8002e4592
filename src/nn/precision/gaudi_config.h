#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "config/fields.h"

namespace trainctl {

inline constexpr const char* gaudi_config_file = "gaudi_config.json";

/// The six keys of optimum-habana's GaudiConfig. Here they are a policy for any device.
struct PrecisionPolicy : Hparams {
  using Operators = std::optional<std::vector<std::string>>;

  bool use_fused_adam = false;
  bool use_fused_clip_norm = false;
  bool use_torch_autocast = false;
  bool use_dynamic_shapes = false;
  Operators autocast_bf16_ops;
  Operators autocast_fp32_ops;

  /// What a recipe without one does.
  static PrecisionPolicy usual();

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  /// Throws BadKey for an unknown operator, or one that is in both lists.
  void require_valid_lists() const;
  bool has_lists() const { return autocast_bf16_ops || autocast_fp32_ops; }
  std::string to_json() const;
};

/// A policy, and where to read what it leaves out. Once it is resolved, only the policy is left.
struct GaudiConfig final : PrecisionPolicy {
  static constexpr std::array<std::string_view, 4> source_keys = {"from", "revision", "cache_dir", "token_environ"};

  std::optional<std::filesystem::path> from;
  std::optional<std::string> revision;
  std::optional<std::filesystem::path> cache_dir;
  std::optional<std::string> token_environ;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

 private:
  std::filesystem::path find_file() const;
};

}  // namespace trainctl
