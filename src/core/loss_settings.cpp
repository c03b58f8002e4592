#include "core/loss_settings.h"

#include "base/error.h"

namespace trainctl {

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
    "Default: cross_entropy for classification, mse for regression. binary_cross_entropy takes two classes, or targets "
    "from 0 to 1.");
  f("class_weights", class_weights,
    "Weights of the classes in the loss: `balanced`, a list, or a mapping from class names.");
}

LossSettings LossSettings::with(const LossSettings& other) const {
  if (loss && other.loss) throw BadKey("loss", "both the model and the objective set it; remove one of them");
  if (has_class_weights() && other.has_class_weights()) {
    throw BadKey("class_weights", "both the model and the objective set it; remove one of them");
  }
  return {loss ? loss : other.loss, has_class_weights() ? class_weights : other.class_weights};
}

}  // namespace trainctl
