#include "config/settings.h"

#include "config/yaml_writer.h"

namespace trainctl {
namespace {

void collect(Hparams& hparams, const Kind& kind, const std::string& parent, std::vector<Setting>& settings) {
  const Defaults defaults(kind);
  for (const Field& field : Fields(hparams)) {
    const std::string path = dotted(parent, field.name);
    if (field.shape == Field::Shape::value) {
      Setting& setting = settings.emplace_back(path, field.write(), field.type);
      setting.is_default = setting.text() == to_flow_yaml(defaults.fields.find(field.name)->write());
    }
    if (field.selection == nullptr) continue;
    if (field.is_choice()) {
      Node names = Node::of(Node::Kind::list);
      for (const auto& entry : field.selection->entries) names.children.push_back(Node::string(entry.name));
      const bool is_empty = names.children.empty();
      if (field.shape == Field::Shape::choice) names = is_empty ? Node{} : Node(names.children[0]);
      settings.emplace_back(path, std::move(names), ValueType{}, is_empty);
    }
    for (const auto& entry : field.selection->entries) {
      collect(*entry.hparams, *field.kind_of(entry.name), dotted(path, entry.name), settings);
    }
  }
}

}  // namespace

std::string Setting::text() const { return to_flow_yaml(value); }

std::vector<Setting> list_settings(Hparams& hparams, const Kind& kind) {
  std::vector<Setting> settings;
  collect(hparams, kind, "", settings);
  return settings;
}

}  // namespace trainctl
