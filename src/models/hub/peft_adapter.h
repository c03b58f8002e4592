#pragma once

#include "models/lora.h"
#include "remote/weight_files.h"

namespace trainctl {

inline constexpr const char* adapter_config_file = "adapter_config.json";

/// A LoRA adapter in the layout of Hugging Face's PEFT. Its tensors are listed under the model's names.
class PeftAdapter {
 public:
  /// Whether the folder or Hub id is an adapter. As in `transformers`, that counts for more than a config.json.
  static bool is_in(Repository& repository);

  /// Throws for a setting that is not implemented.
  explicit PeftAdapter(Repository& repository);

  const std::string& name() const { return repository_.name(); }
  /// A folder or a Hub id, with its revision.
  const std::string& base() const { return base_; }
  /// Each is the adapter's own name if it brings those files, and otherwise its base's.
  std::string tokenizer_source() const;
  std::string config_source() const;

  /// The keys of `lora` that give a model the same adapters. `also_train` lists single tensors.
  const Lora& lora() const { return lora_; }
  /// Those of lora_A and lora_B.
  const Weights& factors() const { return factors_; }
  /// Whole tensors that take the place of the base's, such as a classifier's head.
  const Weights& replacements() const { return replacements_; }

  bool tags_tokens() const { return tags_tokens_; }

  /// Makes the base's config describe the model with those. The arguments are names of layers and of a class.
  void amend_config(Node& config, const std::string& embedding, const std::string& classifier_output,
                    const std::string& classifier_class) const;

 private:
  [[noreturn]] void refuse(const std::string& key, const std::string& cause) const;
  void check_settings(const Node& config) const;
  void find_base(const Node& config);
  void read_tensors();
  void read_lora(const Node& config);
  std::vector<std::string> labels(std::int64_t count) const;

  Repository& repository_;
  bool tags_tokens_ = false;
  std::string base_;
  Lora lora_;
  Weights factors_;
  Weights replacements_;
};

}  // namespace trainctl
