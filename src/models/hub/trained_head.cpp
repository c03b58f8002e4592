#include "models/hub/trained_head.h"

#include <algorithm>

#include "base/error.h"
#include "core/data_info.h"
#include "remote/weight_files.h"

namespace trainctl {

namespace {

/// Such as `log(price)`, or `log(price)+town` for several targets.
std::string label_of_values(const TargetInfo& target) {
  std::vector<std::string> names;
  for (const TargetInfo& part : target.each()) {
    const bool is_plain = part.transform == TargetTransform::identity;
    names.push_back(is_plain ? part.column()
                             : cat(Codec<TargetTransform>::write(part.transform).text, '(', part.column(), ')'));
  }
  return join(names, "+");
}

}  // namespace

bool has_same_meaning(const std::vector<std::string>& labels, const TargetInfo& target) {
  if (labels.empty() || target.has_classes()) return true;
  const std::string own = label_of_values(target);
  if (target.is_named()) return labels[0] == own || labels[0] == own + "_0";
  return std::ranges::all_of(std::array{"log(", "log1p("},
                             [&](const char* start) { return labels[0].starts_with(start) == own.starts_with(start); });
}

bool has_trained_head(Repository& repository, const Node& config, std::string_view python_class,
                      const std::string& output_layer) {
  const Node* classes = config.find("architectures");
  if (classes == nullptr || classes->children.empty()) {
    // Without a class, a head is taken for one of whole texts.
    return !python_class.ends_with("ForTokenClassification") &&
           read_pretrained_weights(repository).contains(output_layer + ".weight");
  }
  return std::ranges::count(classes->children, python_class, &Node::text) > 0;
}

std::vector<std::string> head_labels(const Node& config) {
  constexpr std::int64_t most_labels = 1'000'000;
  const Node* names = config.find("id2label");
  std::vector<std::string> labels;
  if (names == nullptr || names->is_none()) {
    const Node* written = config.find("num_labels");
    const std::int64_t count = written == nullptr || written->is_none() ? 2 : Codec<std::int64_t>::read(*written);
    while (std::ssize(labels) < std::min(count, most_labels)) labels.push_back(cat("LABEL_", labels.size()));
    return labels;
  }
  do {
    const Node* name = names->find(cat(labels.size()));
    if (name == nullptr) {
      throw BadValue("has no name for ", labels.size(), "; write it like {0: negative, 1: positive}");
    }
    labels.push_back(name->text);
  } while (labels.size() < names->children.size());
  return labels;
}

void require_same_problem(const Node& config, const TargetInfo& target) {
  const Node* type = config.find("problem_type");
  if (type == nullptr || !target.has_classes()) return;
  // For one output, a sigmoid of its own is what two classes get here.
  const bool is_multi_label = type->text == "multi_label_classification" && head_labels(config).size() > 1;
  if (!is_multi_label && type->text != "regression") return;
  throw BadKey("", "its head is trained for ", type->text, ", but the data has one class a sample; set new_head: true",
               is_multi_label ? "" : ", or the data's task to regression");
}

void name_outputs(Node& config, const TargetInfo& target, const Head& head, const std::vector<std::string>& kept) {
  const std::int64_t outputs = head.outputs;
  const std::int64_t first_class = outputs < target.num_classes ? 1 : 0;  // A single score is the second class's.
  std::vector<std::string> labels;
  const bool is_named = target.has_classes() || !target.names.empty();
  labels.reserve(static_cast<std::size_t>(outputs));
  for (std::int64_t output = 0; output < outputs; ++output) {
    labels.push_back(is_named ? target.name_of(first_class + output)
                              : cat(label_of_values(target), outputs == 1 ? "" : cat('_', output)));
  }
  const auto is_id = [](const std::string& label) {
    return label.find_first_not_of("0123456789") == std::string::npos;
  };
  const auto is_same = [](const std::string& a, const std::string& b) { return lower(a) == lower(b); };
  if (!kept.empty() && (std::ranges::all_of(labels, is_id) || std::ranges::equal(labels, kept, is_same))) labels = kept;

  Node names = Node::of(Node::Kind::mapping);
  Node ids = names;
  for (std::size_t id = 0; id < labels.size(); ++id) {
    names.children.emplace_back(Node::string(labels[id])).key = cat(id);
    ids.children.emplace_back(Node::scalar(cat(id))).key = labels[id];
  }
  config.set("id2label", std::move(names));
  config.set("label2id", std::move(ids));
  if (kept.empty()) config.erase("problem_type");
  if (!head.problem_type.empty()) config.set("problem_type", Node::string(head.problem_type));
}

}  // namespace trainctl
