#include "export/model_card.h"

#include "base/printable.h"
#include "base/table.h"
#include "core/table_info.h"
#include "models/hub/hub_config.h"

namespace trainctl {
namespace {

constexpr std::size_t most_listed_names = 60;

/// Indented, since Markdown leaves all of that as text, whatever the data's names hold.
std::string code_block(std::string_view text) { return cat("    ", replace_all(trim(text), "\n", "\n    "), '\n'); }

std::string quoted_names(std::vector<std::string> names) {
  for (std::string& name : names) name = in_quotes(name);
  return few_of(names, most_listed_names);
}

std::string input_lines(const DataInfo& data) {
  if (data.kind == DataKind::text) {
    const std::string columns = data.text.columns.empty() ? "" : " from " + quoted_names(data.text.columns);
    return cat("inputs      text", columns, ", of up to ", counted(data.input_shape[0], "token"), '\n');
  }
  if (data.kind != DataKind::table) {
    return cat("inputs      ", data.takes_images() ? "images" : "arrays", " of shape ", shape_text(data.input_shape),
               '\n');
  }
  std::string lines;
  for (const auto& [type, title] : {std::pair(ColumnType::number, "numbers     "),
                                    {ColumnType::date, "dates       "},
                                    {ColumnType::category, "categories  "}}) {
    std::vector<std::string> names;
    for (const Feature& feature : data.table->features) {
      if (feature.type == type && !feature.part) names.push_back(feature.name);
    }
    if (!names.empty()) lines += cat(title, quoted_names(names), '\n');
  }
  return lines;
}

std::string data_section(const StoredRun& run) {
  const DataInfo& data = run.checkpoint.data;
  std::string lines = cat("run         ", in_quotes(run.checkpoint.run_name), '\n');
  lines += cat("model       ", run.recipe->model.key(), '\n');
  lines +=
      cat("trained     for ", counted(run.checkpoint.clock.batch, "step"), " on ", counted(data.samples, "sample"));
  lines += '\n' + input_lines(data);
  for (const TargetInfo& target : data.target.each()) {
    if (!target.columns.empty()) lines += cat("target      ", quoted_names(target.columns), '\n');
    if (!target.names.empty()) lines += cat("outputs     ", quoted_names(target.names), '\n');
  }
  return cat("## Data\n\n", code_block(lines));
}

std::string scores_section(const StoredRun& run, const ExportFiles& files, const ExportOptions& options) {
  constexpr std::string_view prefix = "metrics/";
  const Numbers metrics = run.checkpoint.numbers("metrics");
  Table table{.columns = {"metric", "score", "constant guess"}};
  for (const auto& [key, value] : metrics) {
    if (!key.starts_with(prefix) || key.starts_with("metrics/train/")) continue;
    const std::string name = key.substr(prefix.size());
    const auto guess = metrics.find(cat(baseline_prefix, name));
    table.rows.push_back(
        {{printable(name)}, Cell::of(value), guess != metrics.end() ? Cell::of(guess->second) : Cell()});
  }
  const auto evaluated_at = static_cast<std::int64_t>(run.checkpoint.number("loop", "evaluated_batch", -1));
  const bool is_other_average = options.is_averaged || options.is_unaveraged;
  if (table.rows.empty() || evaluated_at != run.checkpoint.clock.batch || is_other_average) {
    return "## Scores\n\nThe run did not evaluate these weights. `trainctl eval` scores a checkpoint.\n";
  }
  const bool is_rounded = files.dtype != ExportDtype::fp32 || run.recipe->precision.frozen_dtype;
  return cat("## Scores\n\nOn the run's evaluation data",
             is_rounded ? ", with the weights in the types that they had in training" : "", ":\n\n",
             code_block(table.to_text()));
}

std::string example_samples(const DataInfo& data) {
  if (data.kind == DataKind::table) return R"(csv.DictReader(open("new.csv", encoding="utf-8-sig", newline="")))";
  if (data.kind == DataKind::tensors) {
    return data.inputs.size() > 1 ? R"(numpy.load("new.npz"))" : R"(numpy.load("new.npy"))";
  }
  if (data.kind != DataKind::text) return R"(["photo.jpg"])";
  return data.text.columns.size() > 1 ? R"([("A text.", "Its partner.")])" : R"(["A text."])";
}

std::string usage_code(const DataInfo& data, const ExportFiles& files) {
  const Assets& texts = files.texts;
  if (files.has_predict && texts.contains("predict.py")) {
    return "from model import predict\n\nprint(predict(\"photo.jpg\"))";
  }
  if (files.has_predict) {
    std::string_view imports;
    if (data.kind == DataKind::table) imports = "import csv\n\n";
    if (data.kind == DataKind::tensors) imports = "import numpy\n\n";
    return cat(imports, "from model import predict\n\n", "for answer in predict(", example_samples(data),
               "):\n    print(answer)");
  }
  if (texts.contains("adapter_config.json") && data.kind == DataKind::text) {
    return "from peft import AutoPeftModel\n\nmodel = AutoPeftModel.from_pretrained(\".\")";
  }
  if (texts.contains("modules.json")) {
    return "from sentence_transformers import SentenceTransformer\n\n"
           "print(SentenceTransformer(\".\").encode([\"A text.\"]))";
  }
  if (texts.contains(config_file) && data.kind == DataKind::text) {
    std::string_view task = "text-classification";
    if (data.target.kind == TargetKind::next_tokens) task = "text-generation";
    if (data.target.kind == TargetKind::masked_tokens) task = "fill-mask";
    if (data.target.kind == TargetKind::tags) task = "token-classification";
    return cat("from transformers import pipeline\n\nmodel = pipeline(\"", task, "\", \".\")");
  }
  const std::string load = cat("load_file(\"", files.weights_name, "\")");
  if (!texts.contains("model.py")) return cat("from safetensors.torch import load_file\n\nweights = ", load);
  return cat("from model import Model\nfrom safetensors.torch import load_file\n\nmodel = Model().eval()\n",
             "model.load_state_dict(", load, ')');
}

}  // namespace

std::string model_card(const StoredRun& run, const ExportFiles& files, const ExportOptions& options) {
  return cat(model_card_mark, "\n# A model trained with trainctl\n\n## Use\n\nIn this folder:\n\n```python\n",
             usage_code(run.checkpoint.data, files), "\n```\n\n", data_section(run), '\n',
             "`recipe.yaml` has the run's settings, and `preprocessing.json` says how a sample becomes an input.\n\n",
             scores_section(run, files, options));
}

}  // namespace trainctl
