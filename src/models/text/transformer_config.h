#pragma once

#include "config/checker.h"
#include "config/fields.h"
#include "models/text/architecture.h"

namespace trainctl {

enum class LayerType : std::uint8_t { full_attention, sliding_attention };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<LayerType> = {"full_attention", "sliding_attention"};

/// The keys of Hugging Face's config.json that every language model has. A family adds its own.
struct TransformerConfig : Hparams {
  std::optional<std::int64_t> vocab_size;
  double initializer_range = 0.02;
  bool add_cross_attention = false;
  std::optional<std::string> model_type;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

  virtual std::string_view own_type() const = 0;
  /// The most tokens that it takes.
  virtual std::int64_t positions() const = 0;
  virtual Architecture architecture() const = 0;
  /// The standard deviation of a matrix at the start.
  virtual double init_std(const std::string& /*name*/) const { return initializer_range; }

 protected:
  static constexpr FieldOptions size{.min = 1, .max = 1e9};
  static constexpr FieldOptions depth{.min = 1, .max = 1e4};
  static constexpr FieldOptions share{.min = 0, .below = 1};
  /// What `transformers` puts before a decoder's token classifier, unless the config has a classifier_dropout.
  static constexpr double decoder_token_dropout = 0.1;

  static void require_division(Checker& check, std::string_view key, std::int64_t parts, std::string_view whole_key,
                               std::int64_t whole);
};

}  // namespace trainctl
