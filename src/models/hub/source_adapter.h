#pragma once

#include "base/assets.h"
#include "models/lora.h"

namespace trainctl {

/// What a model that was opened from one of PEFT's adapters keeps of that among its assets. It stands for `lora`.
struct SourceAdapter {
  static constexpr const char* asset = "source_adapter.json";

  std::string name;
  std::string base;
  Lora lora;
  std::vector<std::string> replaced;  ///< The tensors that are not the base's.
  bool has_own_config = false;

  /// Nothing if the assets have none.
  static std::optional<SourceAdapter> among(const Assets& assets);
  std::string to_json();

  /// Gives the model the adapters. If it `is_new`, they get their values too, and otherwise `name` is not opened.
  void attach(Model& model, const DataInfo& data, bool is_new) const;
};

/// The recipe's `lora`, or else that of the adapter that the model was opened from.
std::optional<Lora> lora_of(const Section<Lora>& of_recipe, const Assets& of_model);

}  // namespace trainctl
