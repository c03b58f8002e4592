#include "models/text/transformer_config.h"

#include "models/text/families.h"

namespace trainctl {

void TransformerConfig::describe(Fields& f) {
  f("vocab_size", vocab_size, "Number of tokens. Left out, it comes from the data.", size);
  f("initializer_range", initializer_range, "Standard deviation of the initial weights.", {.min = 0});
  f("add_cross_attention", add_cross_attention, "Must be false.");
  f("model_type", model_type, "If it is given, it must be this model's.");
  f.refuse({"quantization_config"}, "quantised weights cannot be trained; use the original model");
  f.ignore({"_name_or_path", "_num_labels", "architectures", "bos_token_id", "dtype", "eos_token_id",
            "gradient_checkpointing", "id2label", "label2id", "task_specific_params", "torch_dtype",
            "transformers_version", "use_cache"});
}

void TransformerConfig::resolve(Checker& check) {
  if (add_cross_attention) check.fail("add_cross_attention", "there is no encoder to attend to; write false");
  if (model_type && model_type != own_type()) {
    const std::vector<std::string> built_in = text_families().keys();
    check.fail("model_type", "is ", *model_type, ", not ", own_type(), "; from_pretrained opens ", join(built_in, ", "),
               ", and others come from PyTorch with exported");
  }
}

void TransformerConfig::require_division(Checker& check, std::string_view key, std::int64_t parts,
                                         std::string_view whole_key, std::int64_t whole) {
  if (parts > 0 && whole % parts != 0) {
    check.fail(key, parts, " does not divide ", whole_key, ", which is ", whole, "; change one of them");
  }
}

}  // namespace trainctl
