#include "objectives/class_weights.h"

#include <algorithm>

#include "base/error.h"
#include "io/tabular/name_index.h"

namespace trainctl {
namespace {

/// As scikit-learn's: samples / (classes present x samples of the class).
std::vector<double> balanced_weights(const TargetInfo& target, const Dataset& training_data, std::size_t classes) {
  if (!target.shape.empty()) {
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

}  // namespace

std::vector<double> class_weights_for(const Node& written, const TargetInfo& target, const Dataset* training_data,
                                      std::int64_t classes) {
  const auto size = static_cast<std::size_t>(classes);
  if (written.is_none() || training_data == nullptr) return {};
  if (written.is(Node::Kind::scalar)) return balanced_weights(target, *training_data, size);
  if (written.is(Node::Kind::list)) {
    if (written.children.size() == size) return Codec<std::vector<double>>::read(written);
    throw BadKey("class_weights", "has ", counted(std::ssize(written.children), "weight"), " for ", classes,
                 " classes; give one for each");
  }
  std::vector<std::string> names(size);
  for (std::size_t i = 0; i < size; ++i) names[i] = target.name_of(static_cast<std::int64_t>(i));
  std::vector<double> weights(size, 1);
  const NameIndex index(names);
  for (const Node& weight : written.children) {
    const auto label = index.find(weight.key);
    if (!label) throw BadKey("class_weights", "there is no class ", weight.key, "; ", suggestion(weight.key, names));
    weights[*label] = Codec<double>::read(weight);
  }
  return weights;
}

}  // namespace trainctl
