#include "draft/draft.h"

#include <bit>

#include "config/recipe.h"
#include "config/settings.h"
#include "core/dataset.h"
#include "data/arrays/tensors.h"
#include "data/dense/box_folder.h"
#include "data/dense/mask_folder.h"
#include "data/image/image_folder.h"
#include "data/image/image_listing.h"
#include "data/table/table.h"
#include "data/tagged/tagged_text.h"
#include "data/target_reader.h"
#include "data/text/text.h"
#include "draft/small_convnet.h"
#include "io/tensors/array_file.h"
#include "objectives/objective_hparams.h"

namespace trainctl {

namespace {

/// A new network's outputs are about 1 in size, and a short run cannot take them far from that.
bool needs_scaling(const Dataset& dataset) {
  constexpr std::int64_t most_samples = 256;
  std::vector<std::int64_t> indices;
  const std::int64_t step = (dataset.size() + most_samples - 1) / most_samples;
  for (std::int64_t index = 0; index < dataset.size(); index += step) indices.push_back(index);
  const auto largest = dataset.gather(indices, std::nullopt).targets.abs().max().item<double>();
  return largest > 5 || (largest > 0 && largest < 0.2);
}

Draft draft_for_tensors(TensorData& tensors) {
  const DatasetPtr dataset = tensors.open({});
  const DataInfo& info = dataset->info();
  const auto& shape = info.input_shape;
  if (info.inputs.size() > 1 || (info.target.has_classes() && !info.target.shape.empty())) {
    throw Error(ExitCode::bad_data, tensors.path,
                ": has several inputs or several classes a sample; write a `layers` or `exported` model for it");
  }
  const bool is_image = shape.size() == 3 && shape[0] <= 4 && std::min(shape[1], shape[2]) >= 8;
  if (info.has_integer_input() && info.inputs[0].vocabulary == 256 && shape.size() > 1) tensors.divisor = 255;
  if (info.target.kind == TargetKind::values && needs_scaling(*dataset)) tensors.scale_targets = true;
  Draft draft{.about = cat(counted(dataset->size(), "sample"), " of shape ", shape_text(shape),
                           info.target.has_classes() ? cat(" in ", info.target.num_classes, " classes") : ""),
              .model = mlp_yaml(info.target),
              .samples = dataset->size(),
              .target = info.target};
  if (is_image) draft_small_convnet(draft, std::min(shape[1], shape[2]));
  return draft;
}

constexpr std::string_view no_decay_yaml =
    "param_groups:\n  - {params: [\"*\"], ndim: 1, weight_decay: 0}  # Norms and biases are not decayed.\n";

/// An optimizer without any decay needs no such group.
std::string with_no_decay_group(std::string training) {
  if (training.find("weight_decay: 0}") != std::string::npos) return training;
  return training.insert(std::min(training.find("schedulers:"), training.size()), no_decay_yaml);
}

bool is_regression(const TargetInfo& target) { return target.kind == TargetKind::values && target.objective.empty(); }

double held_out_share(const Draft& draft) { return draft.held_out.value_or(draft.samples > 50'000 ? 0.1 : 0.2); }

std::string training_yaml(const Draft& draft) {
  const double held_out = held_out_share(draft);
  const std::string start = cat(
      draft.val_data.empty() ? cat("val_fraction: ", held_out, "  # Held out to measure on, and never trained on.\n")
                             : "val_dataset:\n" + draft.val_data,
      draft.target.objective.empty() ? "" : cat("\nobjective: ", draft.target.objective), "\nmodel:\n", draft.model);
  if (!draft.training.empty()) return cat(start, '\n', draft.training);

  const std::int64_t samples = training_samples(draft);
  const std::int64_t batch = batch_size_for(samples, 512);
  const std::int64_t epochs = std::clamp<std::int64_t>(4000 * batch / samples, 5, 40);
  return cat(start, R"(
optimizer:
  adamw: {lr: 0.003, weight_decay: 0.01}
schedulers:
  - cosine_decay_with_warmup: {t_warmup: 0.05dur}
train_batch_size: )",
             batch, "\nmax_duration: ", epochs, "ep\n", small_model_closing_yaml(draft.target));
}

template <class Data>
std::string recipe_for(const fs::path& path, const std::vector<Override>& overrides, Draft (*draft_for)(Data&)) {
  Data data;
  Node base = Node::of(Node::Kind::mapping);
  base.set("path", Node::string(fs::absolute(path).lexically_normal()));
  read_recipe(data, kind<Data>(), {.overrides = overrides}, base);
  const Draft draft = draft_for(data);
  std::string keys;
  for (const Setting& setting : list_settings(data, kind<Data>())) {
    if (!setting.is_default) keys += cat("    ", setting.path, ": ", setting.text(), '\n');
  }
  return cat(
      "# ", draft.about,
      ".\n# Train with `trainctl fit THIS_FILE`. `trainctl describe KEY` explains any key.\n\ntrain_dataset:\n  ",
      Data::key, ":\n", keys, draft.data, with_no_decay_group(training_yaml(draft)));
}

/// Empty if none is named.
std::string take_objective(std::vector<Override>& overrides) {
  std::string name;
  for (const Override& change : overrides) {
    if (change.key != "objective") continue;
    name = join(change.words, " ");
    if (is_among(name, {"token_classification", "embedding", "reranking", "segmentation", "detection"})) continue;
    throw Error(
        ExitCode::bad_recipe,
        "objective: init takes token_classification, embedding, reranking, segmentation or detection here, and ",
        "tells the others from the data; write one of those, or remove it");
  }
  std::erase_if(overrides, [](const Override& change) { return change.key == "objective"; });
  return name;
}

}  // namespace

Opening drafting() {
  Opening opening;
  ObjectiveChoice({}, std::nullopt).adjust(opening.needs);
  opening.needs.target_reader = [choose = opening.needs.target_reader](TargetRequest request) {
    request.may_guess = true;
    return choose(request);
  };
  return opening;
}

std::string quoted_classes(const TargetInfo& target) {
  constexpr std::size_t most_named = 12;
  std::vector<std::string> names(target.names.size());
  std::ranges::transform(target.names, names.begin(), in_quotes);
  return few_of(names, most_named);
}

std::string_view best_metric_for(const TargetInfo& target) {
  if (target.is_named()) return "Loss";
  return is_regression(target) ? "RMSE" : "CrossEntropy";
}

std::int64_t training_samples(const Draft& draft) {
  const double share = draft.val_data.empty() ? 1 - held_out_share(draft) : 1;
  return std::max<std::int64_t>(static_cast<std::int64_t>(static_cast<double>(draft.samples) * share), 1);
}

std::int64_t batch_size_for(std::int64_t samples, std::int64_t largest) {
  const auto batch = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::sqrt(4 * samples))));
  return std::min({batch, samples, largest});
}

std::string small_model_closing_yaml(const TargetInfo& target) {
  return cat("precision: fp32\nseed: 17\n\noutput_dir: runs\nsave_best_metric: ", best_metric_for(target),
             "  # Also keeps the checkpoint that measures best.\n");
}

std::string loss_hints_yaml(const TargetInfo& target) {
  if (target.has_classes()) return "    # class_weights: balanced  # If rare classes matter as much as common ones.\n";
  return is_regression(target) ? "    # loss: huber  # If the target has outliers.\n" : "";
}

std::string mlp_yaml(const TargetInfo& target) {
  return "  mlp:\n    hidden: [128, 64]\n    dropout: 0.1\n" + loss_hints_yaml(target);
}

std::string draft_recipe(const fs::path& data, std::vector<Override> overrides) {
  std::string objective = take_objective(overrides);
  const auto is_for = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::any_of(overrides,
                               [&](const Override& change) { return std::ranges::count(keys, change.key) > 0; });
  };
  if (objective.empty() && holds_arrays(data)) return recipe_for<TensorData>(data, overrides, draft_for_tensors);
  const bool may_be_dense = objective.empty() && !is_for({"labels", "target"});
  if (objective == "segmentation" || (may_be_dense && is_for({"masks"}))) {
    return recipe_for<MaskFolder>(data, overrides, draft_for_masks);
  }
  if (objective == "detection" || (may_be_dense && (is_for({"annotations"}) || find_box_layout(data)))) {
    return recipe_for<BoxFolder>(data, overrides, draft_for_boxes);
  }
  if (may_be_dense && find_mask_layout(data)) return recipe_for<MaskFolder>(data, overrides, draft_for_masks);
  const bool is_read_as_told = is_for({"target", "text", "delimiter", "header", "columns", "sheet", "encoding", "field",
                                       "prompt_field", "completion_field", "messages_field", "chosen_field"});
  if (objective.empty() &&
      (is_for({"tokens_field", "tags_field", "text_field", "spans_field", "tag_names", "token_column", "tag_column"}) ||
       (!is_read_as_told && holds_tagged_text(data)))) {
    objective = "token_classification";
  }
  if (objective.empty() && !is_read_as_told) objective = objective_of_pairs(data);
  if (objective == "token_classification") return recipe_for<TaggedText>(data, overrides, draft_for_entities);
  if (objective == "embedding") return recipe_for<TableData>(data, overrides, draft_for_embeddings);
  if (objective == "reranking") return recipe_for<TableData>(data, overrides, draft_for_reranker);
  if (is_for({"format", "field", "prompt_field", "completion_field", "skip_false_labels", "messages_field",
              "chosen_field", "rejected_field", "chat_template", "use_chat_template"}) ||
      (!is_for({"target", "delimiter", "header", "columns", "text", "sheet"}) && holds_text(data))) {
    return recipe_for<TextData>(data, overrides, draft_for_text);
  }
  std::error_code ignored;
  const bool is_folder = fs::is_directory(data, ignored);
  return is_folder ? recipe_for<ImageFolder>(data, overrides, draft_for_images)
                   : recipe_for<TableData>(data, overrides, draft_for_table);
}

}  // namespace trainctl
