#include "data/class_order.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "io/tabular/cell_values.h"
#include "io/tabular/name_index.h"

namespace trainctl {
namespace {

using Labels = std::vector<std::string>;

/// Whether they are 0, 1, 2 and so on, after `prefix`.
bool count_up(const Labels& labels, std::string_view prefix = "") {
  for (std::size_t id = 0; id < labels.size(); ++id) {
    if (labels[id] != cat(prefix, id)) return false;
  }
  return true;
}

/// Two labels that stand for 0 and 1, in that order.
std::optional<Labels> as_truth_values(const Labels& found) {
  const NameIndex index(found);
  for (const auto& [no, yes] : {std::pair("0", "1"), {"false", "true"}, {"no", "yes"}}) {
    const auto first = index.find(no);
    const auto second = index.find(yes);
    if (found.size() == 2 && first && second) return Labels{found[*first], found[*second]};
  }
  return std::nullopt;
}

/// The head's labels in the data's spelling, if each of the data's is another one of them.
std::optional<Labels> matched_by_name(const Labels& found, const Labels& head) {
  const NameIndex index(head);
  Labels classes = head;
  std::set<std::size_t> taken;
  for (const std::string& label : found) {
    const auto output = index.find(label);
    if (!output || !taken.insert(*output).second) return std::nullopt;
    classes[*output] = label;
  }
  return classes;
}

[[noreturn]] void refuse(const Labels& found, const Labels& head, const std::string& example) {
  throw BadKey("", "its labels (", few_of(found), ") are not those of the pretrained model's head (", few_of(head),
               "); set the model's new_head: true, or name the head's outputs in their order, like "
               "'config_overrides={id2label: {",
               example, "}}'. An exported model needs that in its config.id2label before it is exported");
}

/// A single output scores the second of two classes.
Labels classes_for_score(Labels found, const Labels& head) {
  if (const auto scored = NameIndex(found).find(head[0])) return {found[1 - *scored], found[*scored]};
  if (const auto ordered = as_truth_values(found)) return *ordered;
  refuse(found, head, "0: " + found[1]);
}

}  // namespace

bool comes_before(const std::string& a, const std::string& b) {
  const auto rank = [](const std::string& key) {
    const double value = read_number(key).with_point;
    return std::tuple(std::isnan(value), std::isnan(value) ? 0 : value, std::string_view(key));
  };
  return rank(a) < rank(b);
}

bool are_placeholders(const Labels& labels) { return count_up(labels) || count_up(labels, "LABEL_"); }

Labels classes_for_model(Labels found, const ModelNeeds& needs) {
  const Labels& head = needs.head_classes;
  if (head.empty() || found.empty()) return found;
  if (head.size() == 1) return found.size() == 2 ? classes_for_score(std::move(found), head) : found;
  // Numbers that a head of another size also has are no sign of the same task.
  const bool is_other_size = found.size() != head.size();
  if (is_other_size && count_up(head)) return found;
  if (const auto matched = matched_by_name(found, head)) return *matched;
  // A head of another size starts afresh, and ids are outputs, as in `transformers`.
  if (is_other_size || count_up(found)) return found;
  if (const auto ordered = as_truth_values(found); ordered && are_placeholders(head)) return *ordered;
  refuse(found, head, cat("0: ", found[0], ", 1: ", found[1], found.size() > 2 ? ", ..." : ""));
}

}  // namespace trainctl
