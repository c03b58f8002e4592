#include "objectives/predictions.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json_text.h"
#include "base/text.h"
#include "io/files/json_tree.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

std::string suffix_of(std::int64_t target, std::int64_t targets) { return targets == 1 ? "" : cat('_', target); }

}  // namespace

PredictedColumn::Numbers numbers_in(const Tensor& values) {
  const Tensor dense = values.to(at::kDouble).contiguous();
  return {dense.const_data_ptr<double>(), dense.const_data_ptr<double>() + dense.numel()};
}

std::vector<PredictedColumn> class_columns(const Tensor& probabilities, const ClassNames& name_of,
                                           bool with_probabilities,
                                           const std::function<std::int64_t(const double*)>& choose) {
  const Tensor dense = probabilities.to(at::kDouble).contiguous();
  const auto all = dense.accessor<double, 3>();
  const std::int64_t classes = all.size(2);
  std::vector<PredictedColumn> columns;
  for (std::int64_t target = 0; target < all.size(1); ++target) {
    PredictedColumn::Labels labels;
    PredictedColumn::Numbers confidences;
    for (std::int64_t sample = 0; sample < all.size(0); ++sample) {
      const double* first = all[sample][target].data();
      const double* best = choose ? first + choose(first) : std::max_element(first, first + classes);
      labels.push_back(std::isnan(*best) ? std::nullopt : std::optional(name_of(best - first)));
      confidences.push_back(*best);
    }
    const std::string suffix = suffix_of(target, all.size(1));
    columns.push_back({"prediction" + suffix, std::move(labels)});
    columns.push_back({"confidence" + suffix, std::move(confidences)});
    for (std::int64_t label = 0; with_probabilities && label < classes; ++label) {
      PredictedColumn::Numbers column(static_cast<std::size_t>(all.size(0)));
      for (std::int64_t sample = 0; double& entry : column) entry = all[sample++][target][label];
      columns.push_back({cat("probability", suffix, '_', name_of(label)), std::move(column)});
    }
  }
  return columns;
}

std::vector<PredictedColumn> value_columns(const Tensor& values, bool with_probabilities, int digits) {
  if (with_probabilities) {
    throw Error(ExitCode::bad_recipe, "--probabilities: the model predicts numbers, not classes; remove it");
  }
  std::vector<PredictedColumn> columns;
  columns.reserve(static_cast<std::size_t>(values.size(1)));
  for (std::int64_t target = 0; target < values.size(1); ++target) {
    columns.push_back({"prediction" + suffix_of(target, values.size(1)), numbers_in(values.select(1, target)), digits});
  }
  return columns;
}

Assets batching_tokenizer_config(const DataInfo& data) {
  constexpr const char* name = "tokenizer_config.json";
  const Tokenizer& tokenizer = *data.text.tokenizer;
  const Assets& files = tokenizer.files();
  nlohmann::json config = nlohmann::json::parse(files.contains(name) ? standard_json(files.at(name)) : "{}");
  config["model_max_length"] = data.input_shape[0];
  const SpecialTokens& special = tokenizer.special();
  if (!special.padding && special.end) config["pad_token"] = tokenizer.bytes_of(*special.end);
  config.erase("chat_template");
  Assets changed = {{name, config.dump(2) + '\n'}};
  for (const auto& [file, text] : files) {
    if (file.ends_with(".jinja")) changed[file] = "";
  }
  return changed;
}

Assets labels_file(const TargetInfo& target, std::int64_t count) {
  std::vector<std::string> lines;
  lines.reserve(static_cast<std::size_t>(count));
  for (std::int64_t label = 0; label < count; ++label) lines.push_back("  " + in_quotes(target.name_of(label)));
  return {{"labels.json", cat("[\n", join(lines, ",\n"), "\n]\n")}};
}

}  // namespace trainctl
