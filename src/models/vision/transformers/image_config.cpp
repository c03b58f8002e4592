#include "models/vision/transformers/image_config.h"

#include "base/error.h"
#include "config/binding.h"
#include "models/hub/hub_config.h"

namespace trainctl {

void ImageConfig::describe(Fields& f) {
  f("num_channels", num_channels, "Of the images.", {.min = 1, .max = 1e4});
  f("initializer_range", initializer_range, "Deviation of a new head's weights.", {.min = 0});
  f.ignore({"architectures", "model_type", "transformers_version", "dtype", "torch_dtype", "id2label", "label2id",
            "gradient_checkpointing", "use_cache", "tie_word_embeddings", "task_specific_params"});
  // They are for the classes that give feature maps or rebuild masked patches.
  f.ignore({"out_features", "out_indices", "stage_names", "apply_layernorm", "reshape_hidden_states", "encoder_stride",
            "use_mask_token"});
}

void ImageConfig::adapt_to_images(Node& config, const std::vector<std::int64_t>& shape) const {
  config.set("num_channels", Node::scalar(cat(shape[0])));
}

const Registry& image_families() {
  static const Registry families{.kinds = {vit_config_kind(), dinov2_config_kind(), resnet_config_kind()}};
  return families;
}

std::unique_ptr<ImageConfig> read_image_config(const Node& tree, const std::string& place) {
  const Kind& family = *image_families().find(tree.find("model_type")->text);
  std::unique_ptr<ImageConfig> config(static_cast<ImageConfig*>(family.make().release()));
  const Fields fields(*config);
  for (const Node* value : unknown_keys(tree, fields, false)) {
    if (value->key == "add_cross_attention" && value->text == "false") continue;
    throw Error(ExitCode::bad_data, place, ": ", value->key,
                ": is not implemented; use an exported model, or if it changes nothing, remove it from a copy of the "
                "folder");
  }
  Node known = tree;
  std::erase_if(known.children, [&](const Node& value) {
    const Field* field = fields.find(value.key);
    return value.is(Node::Kind::null) || field == nullptr || !field->has_value();
  });
  Problems problems;
  read_hparams(*config, known, problems);
  try {
    problems.throw_if_any();
  } catch (const Error& error) {
    throw Error(ExitCode::bad_data, place, ": ", error.what());
  }
  return config;
}

}  // namespace trainctl
