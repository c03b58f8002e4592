#include "io/tabular/workbook.h"

#include <charconv>
#include <functional>
#include <map>

#include "io/files/gzip.h"
#include "io/files/size_limit.h"
#include "io/tabular/xml_reader.h"

namespace trainctl {

namespace {

using OnOpen = std::function<void(std::string_view name, const XmlAttributes& attributes)>;
using OnClose = std::function<void(std::string_view name, const std::string& text)>;

void walk(std::string_view xml, const fs::path& path, const OnOpen& on_open, const OnClose& on_close = nullptr) {
  struct Walker final : XmlReader {
    Walker(std::string_view xml, const fs::path& path, const OnOpen& opens, const OnClose& closes)
        : XmlReader(xml, path), opens(opens), closes(closes) {}
    void open(std::string_view name, const XmlAttributes& attributes) override { opens(name, attributes); }
    void close(std::string_view name, const std::string& text) override {
      if (closes) closes(name, text);
    }
    const OnOpen& opens;
    const OnClose& closes;
  };
  Walker(xml, path, on_open, on_close).read_all();
}

std::string contents_of(const fs::path& path) {
  constexpr SizeLimit workbook{"a workbook", 1024, "save the table as CSV or Parquet"};
  GzipSource source(path);
  return workbook.take(source, path);
}

struct Relationship {
  std::string type;
  std::string part;
};

std::string_view part_named(const Zip& zip, const std::string& name) {
  const auto member = zip.members().find(name);
  return member == zip.members().end() ? "" : member->second;
}

/// The parts that `part` points to, by their ids.
std::map<std::string, Relationship> relationships_of(const Zip& zip, const fs::path& part, const fs::path& path) {
  std::map<std::string, Relationship> found;
  const fs::path list = part.parent_path() / "_rels" / (part.filename().native() + ".rels");
  walk(part_named(zip, list), path, [&](std::string_view name, const XmlAttributes& attributes) {
    if (name != "Relationship") return;
    found[std::string(attributes["Id"])] = {
        .type = fs::path(attributes["Type"]).filename(),
        .part = (part.parent_path() / attributes["Target"]).lexically_normal().relative_path()};
  });
  return found;
}

std::string part_of_type(const std::map<std::string, Relationship>& relationships, std::string_view type) {
  for (const auto& [id, relationship] : relationships) {
    if (relationship.type == type) return relationship.part;
  }
  return "";
}

/// A format's code in lower case, without its literal text, colours and conditions.
std::string placeholders_in(std::string_view code) {
  std::string kept;
  for (std::size_t at = 0; at < code.size() && code[at] != ';'; ++at) {
    const std::string_view rest = code.substr(at);
    const bool is_elapsed = rest[0] == '[' && rest.size() > 1 &&
                            lower(rest.substr(1, rest.find(']') - 1)).find_first_not_of("hms") == std::string::npos;
    if (rest[0] == '"' || (rest[0] == '[' && !is_elapsed)) {
      at = std::min(code.find(rest[0] == '"' ? '"' : ']', at + 1), code.size());
    } else if (rest[0] == '\\' || rest[0] == '_' || rest[0] == '*') {
      ++at;
    } else {
      kept += rest[0];
    }
  }
  return lower(kept);
}

NumberFormat format_of_code(std::string_view code) {
  const std::string letters = placeholders_in(code);
  const auto has = [&](const char* any_of) { return letters.find_first_of(any_of) != std::string::npos; };
  if (letters == "general") return {};
  if (has("yd") || (has("m") && !has("hs["))) return {NumberFormat::Kind::date};
  if (has("hms")) return {NumberFormat::Kind::duration};
  return {.padded_to = letters.find_first_not_of('0') == std::string::npos ? letters.size() : 0};
}

NumberFormat built_in_format(std::size_t id) {
  const auto is_within = [&](std::size_t first, std::size_t last) { return id >= first && id <= last; };
  if (is_within(18, 21) || is_within(32, 33) || is_within(45, 47)) return {NumberFormat::Kind::duration};
  if (is_within(14, 22) || is_within(27, 36) || is_within(50, 58)) return {NumberFormat::Kind::date};
  return {};
}

std::vector<NumberFormat> read_styles(std::string_view xml, const fs::path& path) {
  std::map<std::size_t, NumberFormat> own_formats;
  std::vector<NumberFormat> styles;
  bool is_in_cell_styles = false;
  const auto on_open = [&](std::string_view name, const XmlAttributes& attributes) {
    const std::size_t id = whole_number(attributes["numFmtId"]);
    if (name == "numFmt") own_formats.try_emplace(id, format_of_code(attributes["formatCode"]));
    if (name == "cellXfs") is_in_cell_styles = true;
    if (name == "xf" && is_in_cell_styles) {
      styles.push_back(own_formats.contains(id) ? own_formats[id] : built_in_format(id));
    }
  };
  walk(xml, path, on_open, [&](std::string_view name, const std::string& /*text*/) {
    if (name == "cellXfs") is_in_cell_styles = false;
  });
  return styles;
}

std::vector<std::string> read_shared_strings(std::string_view xml, const fs::path& path) {
  std::vector<std::string> strings;
  bool is_pronunciation = false;
  const auto on_open = [&](std::string_view name, const XmlAttributes& /*attributes*/) {
    if (name == "si") strings.emplace_back();
    if (name == "rPh") is_pronunciation = true;
  };
  walk(xml, path, on_open, [&](std::string_view name, const std::string& text) {
    if (name == "t" && !is_pronunciation && !strings.empty()) strings.back() += unescaped_cell_text(text);
    if (name == "rPh") is_pronunciation = false;
  });
  return strings;
}

}  // namespace

Workbook::Workbook(const fs::path& path) : bytes_(contents_of(path)), zip_(bytes_, path) {
  const std::string main = part_of_type(relationships_of(zip_, "", path), "officeDocument");
  if (!main.ends_with("workbook.xml")) {
    throw Error(ExitCode::bad_data, path,
                ": is a zip archive, but no xlsx workbook; unpack it, or save the table as xlsx or CSV");
  }
  const auto relationships = relationships_of(zip_, main, path);
  walk(part_named(zip_, main), path, [&](std::string_view name, const XmlAttributes& attributes) {
    if (name == "workbookPr" && !attributes["date1904"].empty()) {
      starts_in_1904_ = attributes["date1904"] == "1" || attributes["date1904"] == "true";
    }
    const auto target = relationships.find(std::string(attributes["id"]));
    if (name != "sheet" || target == relationships.end() || target->second.type != "worksheet") return;
    sheets_.push_back({.name = std::string(attributes["name"]),
                       .xml = part_named(zip_, target->second.part),
                       .is_hidden = !attributes["state"].empty() && attributes["state"] != "visible"});
  });
  strings_ = read_shared_strings(part_named(zip_, part_of_type(relationships, "sharedStrings")), path);
  styles_ = read_styles(part_named(zip_, part_of_type(relationships, "styles")), path);
}

double Workbook::days_since_1970(double serial) const {
  if (starts_in_1904_) return serial - 24'107;
  // Excel counts a 29 February 1900, which there never was.
  return serial - (serial > 0 && serial < 60 ? 25'568 : 25'569);
}

std::string unescaped_cell_text(const std::string& text) {
  if (text.find("_x00") == std::string::npos) return text;
  return replace_all(replace_all(text, "_x000D_", ""), "_x005F_", "_");
}

std::size_t whole_number(std::string_view text) {
  std::size_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

}  // namespace trainctl
