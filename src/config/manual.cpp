#include "config/manual.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "config/binding.h"
#include "config/yaml_writer.h"

namespace trainctl {
namespace {

using Shape = Field::Shape;

std::string type_text(const Field& field) {
  if (field.shape == Shape::section) return "section";
  if (field.is_choice()) {
    return cat(field.shape == Shape::choice ? "one of " : "any of ", join(field.registry->keys(), ", "));
  }
  constexpr std::array<std::string_view, 12> names = {"true or false",
                                                      "integer",
                                                      "number",
                                                      "text",
                                                      "path",
                                                      "name template",
                                                      "time",
                                                      "wall time",
                                                      "time or wall time",
                                                      "",
                                                      "mapping",
                                                      "word, list or mapping"};
  const ValueType& type = field.type;
  std::string scalar(names.at(static_cast<std::size_t>(type.scalar)));
  if (!type.names.empty()) {
    scalar = cat(type.scalar == ValueType::Scalar::integer ? "integer or " : "one of ", join(type.names, ", "));
  }
  const std::string limits = limits_text(field.options);
  return cat(type.is_list ? "list, each " : "", scalar, limits.empty() ? "" : ", ", limits);
}

std::string default_text(const Field& field) {
  if (field.required) return "required";
  if (!field.options.fallback.empty()) return std::string(field.options.fallback);
  if (field.shape == Shape::value) return to_flow_yaml(field.write());
  return field.shape == Shape::choice || field.options.optional ? "null" : "{}";
}

/// A key, or an entry of a key's registry, under every path that leads to it.
struct Topic {
  std::string path;
  std::string without_entries;
  std::string text;
};

std::string field_text(const Field& field, std::string_view name) {
  if (field.shape == Shape::inert) return cat(name, "\n    ", field.help, '\n');
  if (field.shape == Shape::refused) return cat(name, "\n    Refused: ", field.help, '\n');
  return cat(name, "  (", type_text(field), "; ", field.required ? "" : "default ", default_text(field), ")\n    ",
             field.help, '\n');
}

std::string fields_text(const Kind& kind) {
  std::string text;
  const Defaults defaults(kind);
  for (const Field& field : defaults.fields) text += field.has_value() ? field_text(field, field.name) : "";
  return text;
}

std::string contents_text(const Field& field) {
  if (field.shape == Shape::section) return '\n' + fields_text(field.registry->kinds[0]);
  if (!field.is_choice()) return "";
  std::string text = "\n";
  for (const Kind& kind : field.registry->kinds) text += cat(kind.key, "\n    ", kind.summary, '\n');
  return text;
}

void collect_topics(const Kind& kind, const std::string& path, const std::string& without_entries, bool with_refused,
                    std::vector<Topic>& topics, bool is_in_sequence = false) {
  const Defaults defaults(kind);
  for (const Field& field : defaults.fields) {
    if (!field.has_value() && !with_refused) continue;
    const std::string own = dotted(path, field.name);
    const std::string short_path = dotted(without_entries, field.name);
    topics.push_back({own, short_path, field_text(field, own) + contents_text(field)});
    if (field.registry == nullptr || is_in_sequence) continue;  // Layers hold layers, without end.
    for (const Kind& entry : field.registry->kinds) {
      const std::string entry_path = dotted(own, entry.key);
      if (field.is_choice()) {
        topics.push_back(
            {entry_path, entry_path, cat(entry_path, "\n    ", entry.summary, "\n\n", fields_text(entry))});
      }
      collect_topics(entry, entry_path, short_path, with_refused, topics, field.options.is_sequence);
    }
  }
}

std::string markdown_text(std::string_view text) { return replace_all(text, "|", "\\|"); }

/// Writes each registry once, however many keys choose from it.
class ReferenceWriter {
 public:
  std::string page(const Kind& root) {
    text_ =
        "# Recipe keys\n\n`trainctl describe --markdown` writes this page. [Recipes](recipes.md) explains the "
        "language.\n\n## Top level\n\n";
    table(root);
    for (std::size_t i = 0; i < pending_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows on the way
      const auto [name, registry] = pending_[i];
      text_ += cat("\n## ", name, '\n');
      for (const Kind& kind : registry->kinds) {
        if (!kind.key.empty()) text_ += cat("\n### ", kind.key, "\n\n", kind.summary, '\n');
        if (kind.key.empty() || !Defaults(kind).fields.names().empty()) text_ += '\n';
        table(kind);
      }
    }
    return text_;
  }

 private:
  void table(const Kind& kind) {
    const Defaults defaults(kind);
    if (!defaults.fields.names().empty()) text_ += "| Key | Type | Default | Meaning |\n|---|---|---|---|\n";
    for (const Field& field : defaults.fields) {
      if (!field.has_value()) continue;
      const std::string type = field.registry != nullptr ? link_to(field) : type_text(field);
      text_ +=
          cat("| `", field.name, "` | ", type, " | ", field.required ? "required" : cat('`', default_text(field), '`'),
              " | ", markdown_text(field.help), " |\n");
    }
    std::vector<std::string_view> inert;
    for (const Field& field : defaults.fields) {
      if (field.shape == Shape::inert) inert.push_back(field.name);
    }
    if (!inert.empty()) text_ += cat("\nAccepted, with no effect: `", join(inert, "`, `"), "`.\n");
  }

  std::string link_to(const Field& field) {
    auto known = std::ranges::find(pending_, field.registry, &Pending::registry);
    if (known == pending_.end()) known = pending_.insert(known, {field.name, field.registry});
    const std::string_view label = field.shape == Shape::choice ? "one choice" : "list of choices";
    return cat('[', field.is_choice() ? label : "section", "](#", known->name, ')');
  }

  struct Pending {
    std::string_view name;
    const Registry* registry;
  };
  std::string text_;
  std::vector<Pending> pending_;
};

void write_template(const Kind& kind, const std::string& indent, bool with_comments, std::string& out) {
  const Defaults defaults(kind);
  for (const Field& field : defaults.fields) {
    if (!field.has_value()) continue;
    if (with_comments) {
      out += cat(indent, "# ", field.help, " (", type_text(field), field.required ? "; required" : "", ")\n");
    }
    const bool is_spelt_out =
        field.registry != nullptr && (field.required || (field.shape == Shape::section && !field.options.optional));
    out += cat(indent, field.name, ':', field.required || is_spelt_out ? "" : ' ' + default_text(field), '\n');
    if (!is_spelt_out || field.options.is_sequence) continue;
    for (const Kind& entry : field.registry->kinds) {
      if (field.is_choice()) {
        out += cat(indent, "  ", entry.key, ':', with_comments ? cat("  # ", entry.summary) : "", '\n');
      }
      write_template(entry, indent + (field.is_choice() ? "    " : "  "), with_comments, out);
    }
  }
}

}  // namespace

std::string describe_key(std::string_view name, const Kind& root) {
  if (name.empty()) return fields_text(root);
  std::vector<Topic> topics;
  collect_topics(root, "", "", true, topics);
  if (const auto exact = std::ranges::find(topics, name, &Topic::path); exact != topics.end()) return exact->text;

  std::vector<std::string> texts;
  std::vector<std::string> candidates;
  std::set<std::string> bodies;
  for (const auto& [path, without_entries, text] : topics) {
    const bool matches =
        without_entries == name || path.ends_with(cat('.', name)) || without_entries.ends_with(cat('.', name));
    // A data set is reached by three keys, and most share their fields: each distinct text is shown once.
    if (matches && bodies.insert(text.substr(path.size())).second) texts.push_back(text);
    candidates.insert(candidates.end(), {path, without_entries, split(path, ".").back()});
  }
  if (texts.empty()) throw Error(ExitCode::bad_recipe, name, ": unknown key; ", suggestion(name, candidates));
  return join(texts, "\n");
}

std::string reference_page(const Kind& root) { return ReferenceWriter().page(root); }

std::string recipe_template(const Kind& root, bool with_comments) {
  std::string text = with_comments ? "# Fill in the blank keys. Where several choices are spelt out, keep one.\n" : "";
  write_template(root, "", with_comments, text);
  return text;
}

std::vector<std::string> all_key_names(const Kind& root) {
  std::vector<Topic> topics;
  collect_topics(root, "", "", false, topics);
  std::set<std::string> names;
  for (const Topic& topic : topics) names.insert({topic.path, topic.without_entries});
  return {names.begin(), names.end()};
}

}  // namespace trainctl
