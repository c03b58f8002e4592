#include "models/loss_settings.h"

#include <c10/util/accumulate.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "core/dataset.h"
#include "io/tabular/name_index.h"
#include "nn/classification.h"
#include "nn/regression.h"
#include "nn/token_prediction.h"

namespace trainctl {

namespace {

using Shape = std::vector<std::int64_t>;

/// As scikit-learn's: samples / (classes present x samples of the class).
std::vector<double> balanced_weights(const DataInfo& data, const Dataset& training_data, std::size_t classes) {
  if (!data.target_shape.empty()) {
    throw BadKey("class_weights", "balanced needs one class a sample; write a list of weights");
  }
  std::vector<double> weights(classes);
  for (std::int64_t i = 0; i < training_data.size(); ++i) {
    ++weights.at(static_cast<std::size_t>(training_data.label(i)));
  }
  const auto present = static_cast<double>(std::ranges::count_if(weights, [](double count) { return count > 0; }));
  for (double& weight : weights) {
    weight = weight > 0 ? static_cast<double>(training_data.size()) / (present * weight) : 0;
  }
  return weights;
}

std::vector<double> weights_for(const Node& written, const DataInfo& data, const Dataset* training_data,
                                std::int64_t classes) {
  const auto size = static_cast<std::size_t>(classes);
  if (written.is_none() || training_data == nullptr) return {};
  if (written.is(Node::Kind::scalar)) return balanced_weights(data, *training_data, size);
  if (written.is(Node::Kind::list)) {
    if (written.children.size() == size) return Codec<std::vector<double>>::read(written);
    throw BadKey("class_weights", "has ", counted(std::ssize(written.children), "weight"), " for ", classes,
                 " classes; give one for each");
  }
  std::vector<std::string> names(size);
  for (std::size_t i = 0; i < size; ++i) names[i] = data.class_name(static_cast<std::int64_t>(i));
  std::vector<double> weights(size, 1);
  const NameIndex index(names);
  for (const Node& weight : written.children) {
    const auto label = index.find(weight.key);
    if (!label) throw BadKey("class_weights", "there is no class ", weight.key, "; ", suggestion(weight.key, names));
    weights[*label] = Codec<double>::read(weight);
  }
  return weights;
}

/// One of them may be flat. Otherwise a reshape would pair the wrong values.
bool can_stand_for(Shape output, Shape target) {
  std::erase(output, 1);
  std::erase(target, 1);
  return output == target || (std::min(output.size(), target.size()) < 2 &&
                              c10::multiply_integers(output) == c10::multiply_integers(target));
}

/// Where the output has its scores, and for how many classes.
std::pair<ScoreLayout, std::int64_t> find_scores(const DataInfo& data, const Shape& output) {
  const Shape& target = data.target_shape;
  if (data.num_classes == 2 && c10::multiply_integers(output) == c10::multiply_integers(target)) {
    return {ScoreLayout::single, 2};
  }
  if (output.size() == target.size() + 1) {
    const bool fits_last =
        std::equal(target.begin(), target.end(), output.begin()) && output.back() >= data.num_classes;
    const bool fits_first =
        std::equal(target.begin(), target.end(), output.begin() + 1) && output[0] >= data.num_classes;
    // Where both fit, pixels have their scores first and positions last.
    if (fits_first && (!fits_last || target.size() >= 2)) return {ScoreLayout::channels, output[0]};
    if (fits_last) return {ScoreLayout::last, output.back()};
  }
  Shape needed = target;
  needed.push_back(data.num_classes);
  throw BadKey("", "gives ", shape_text(output), " for a sample, but targets in ", data.num_classes, " classes need ",
               shape_text(needed), "; change its last layers",
               data.num_classes == 2 && target.size() == 1 ? ", or for several labels save the targets as floats" : "");
}

}  // namespace

ClassWeights Codec<ClassWeights>::read(const Node& node) {
  if (node.is_none()) return {};
  if (node.is(Node::Kind::scalar) && node.text != "balanced") {
    throw BadValue(node.description(),
                   " is not an option; write balanced, a list of weights, or a mapping like {cat: 2}");
  }
  ClassWeights weights{node};
  for (Node& weight : weights.written.children) {
    const double value = Codec<double>::read(weight);
    if (value < 0) throw BadValue(weight.text, " is negative; write weights of at least 0");
    weight.text = Codec<double>::write(value).text;
    weight.is_text = false;
  }
  return weights;
}

void LossSettings::describe(Fields& f) {
  f("loss", loss,
    "Default: cross_entropy for classes, mse for values. binary_cross_entropy takes two classes, or values from 0 to "
    "1.");
  f("class_weights", class_weights,
    "Weights of the classes in the loss: `balanced`, a list, or a mapping from class names.");
}

std::int64_t LossSettings::outputs_for(const DataInfo& data, std::int64_t classes) const {
  if (!data.has_classes()) return c10::multiply_integers(data.target_shape);
  return loss == Loss::binary_cross_entropy ? 1 : classes;
}

std::unique_ptr<Objective> LossSettings::objective(const DataInfo& data, const Shape& output_shape,
                                                   const Dataset* training_data, std::int64_t declared_classes) const {
  if (data.has_classes()) {
    if (loss == Loss::binary_cross_entropy && data.num_classes > 2) {
      throw BadKey("loss", "binary_cross_entropy takes 2 classes, but the data has ", data.num_classes,
                   "; write cross_entropy");
    }
    if (loss && loss != Loss::cross_entropy && loss != Loss::binary_cross_entropy) {
      throw BadKey("loss",
                   "is for values, but the targets are classes; leave it out, or set the data's task to regression");
    }
    const auto [layout, classes] = find_scores(data, output_shape);
    if (classes > std::max(data.num_classes, declared_classes)) {
      const std::string cause = cat("gives ", classes, " scores, but the data has ", data.num_classes, " classes");
      // Numbered classes, such as tokens, need not all occur.
      if (!data.class_names.empty()) throw BadKey("", cause, "; give its last layer ", data.num_classes, " outputs");
      if (training_data != nullptr) log::warning("the model ", cause);
    }
    if (loss == Loss::binary_cross_entropy && layout != ScoreLayout::single) {
      throw BadKey("loss", "binary_cross_entropy needs one output, but the model gives ", shape_text(output_shape),
                   "; write cross_entropy");
    }
    if (data.has_token_targets()) {
      if (!is_default() || layout != ScoreLayout::last) {
        throw BadKey("",
                     "tokens are predicted by cross-entropy over the last dimension; leave loss and class_weights out");
      }
      return std::make_unique<TokenPrediction>(data.text.task);
    }
    auto objective = std::make_unique<Classification>(classes, layout,
                                                      weights_for(class_weights.written, data, training_data, classes));
    if (data.class_name(0) == "1" && data.class_name(1) == "0") objective->reverse_ids();
    return objective;
  }
  const bool is_scaled = data.kind == DataKind::table;
  if (loss == Loss::cross_entropy || (loss == Loss::binary_cross_entropy && is_scaled) ||
      !class_weights.written.is_none()) {
    throw BadKey(class_weights.written.is_none() ? "loss" : "class_weights",
                 "is for classes, but the targets are values; leave it out, or set the data's task to classification");
  }
  if (!can_stand_for(output_shape, data.target_shape)) {
    throw BadKey("", "gives ", shape_text(output_shape), " for a sample, but the targets have shape ",
                 shape_text(data.target_shape), "; change its last layers");
  }
  return std::make_unique<Regression>(loss.value_or(Loss::mse), data.target_mean, data.target_stddev);
}

}  // namespace trainctl
