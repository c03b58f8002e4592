#include "models/layers/layer_size.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace trainctl {

LayerSize Codec<LayerSize>::read(const Node& node) {
  const std::vector<std::string> names = {"width", "depth", "input", "outputs"};
  const auto number = [&](const std::string& text) {
    const std::int64_t value = Codec<std::int64_t>::read(Node::scalar(text));
    if (value < 1 || value > 1'000'000'000) throw BadValue(text, " is out of range; it must be from 1 to 1e9");
    return value;
  };
  const std::vector<std::string> fraction = split(replace_all(Codec<std::string>::read(node), " ", ""), "/");
  const std::vector<std::string> terms = split(fraction[0], "*");
  LayerSize size;
  bool has_factor = false;
  for (const std::string& term : terms) {
    const bool is_name = !term.empty() && std::isalpha(static_cast<unsigned char>(term[0])) != 0;
    if (fraction.size() > 2 || (is_name ? !size.name.empty() : std::exchange(has_factor, true))) {
      throw BadValue(node.description(), " is not a size; write it like 64, width, 2*width or input/4");
    }
    if (is_name && std::ranges::count(names, term) == 0) {
      throw BadValue(term, " is not a size; ", suggestion(term, names));
    }
    if (is_name) {
      size.name = term;
    } else {
      size.factor = number(term);
    }
  }
  if (fraction.size() == 2) size.divisor = number(fraction[1]);
  return size;
}

Node Codec<LayerSize>::write(const LayerSize& size) {
  const std::string below = size.divisor == 1 ? "" : cat('/', size.divisor);
  if (size.name.empty()) return below.empty() ? Node::scalar(cat(size.factor)) : Node::string(cat(size.factor, below));
  return Node::string(cat(size.factor == 1 ? "" : cat(size.factor, '*'), size.name, below));
}

}  // namespace trainctl
