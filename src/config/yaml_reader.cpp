#include "config/yaml_reader.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <sstream>

#include "base/encoding.h"
#include "base/files.h"

namespace trainctl {
namespace {

constexpr std::size_t largest_file = 1U << 20U;
constexpr std::size_t deepest_nesting = 64;
constexpr std::size_t most_values = 100'000;
constexpr std::size_t most_keys = 10'000;  // Of one mapping, whose keys are searched one by one.

struct Unreadable : std::runtime_error {
  Unreadable(const YAML::Mark& where, const std::string& message) : std::runtime_error(message), mark(where) {}
  YAML::Mark mark;
};

Origin origin_at(const Origin& start, const YAML::Mark& mark) {
  return {start.source, start.is_file() ? start.line + std::max(mark.line, 0) : 0};
}

/// Builds a Node from the parser's events. yaml-cpp's own tree hides duplicate keys and ignores merges.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(const Origin& start, Problems& problems) : start_(start), problems_(problems) {}

  YAML::Mark last_mark;

  Node take_root() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override { last_mark = mark; }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add_new(Node::of(Node::Kind::null, origin_at(start_, mark)), mark, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    require_plain_tag(mark, tag);
    if (value.find('\0') != std::string::npos) throw Unreadable(mark, "a value holds a zero byte; remove it");
    if (!is_utf8(value)) throw Unreadable(mark, "a value is not valid Unicode text; write the character itself");
    Node node = Node::scalar(value, origin_at(start_, mark));
    node.is_text = tag == "!";
    add_new(std::move(node), mark, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end()) {
      throw Unreadable(mark, "this alias refers to the value that holds it; break the cycle");
    }
    count(target->second, mark, open_.size());
    add(target->second, mark);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Node::Kind::list, mark, tag, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Node::Kind::mapping, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::optional<Node> key;
    std::vector<Node> merges;
  };

  static void require_plain_tag(const YAML::Mark& mark, const std::string& tag) {
    constexpr std::string_view standard = "tag:yaml.org,2002:";
    if (tag.empty() || tag == "?" || tag == "!" || (tag.starts_with(standard) && tag.find('/') == std::string::npos)) {
      return;
    }
    throw Unreadable(
        mark, cat("the tag ", tag, " is not supported; write a plain value, or use `inherits` to read another file"));
  }

  static void require_few_keys(const Node& mapping, const YAML::Mark& mark) {
    if (mapping.children.size() <= most_keys) return;
    throw Unreadable(mark, cat("this mapping has more than ", with_commas(most_keys), " keys; use fewer, or a list"));
  }

  /// Charges `node` against the limits, which stop a small file from expanding into a huge tree.
  void count(const Node& node, const YAML::Mark& mark, std::size_t depth) {
    text_size_ += node.key.size() + node.text.size();
    if (++values_ > most_values || text_size_ > 4 * largest_file) {
      throw Unreadable(mark, cat("the recipe is too large once its aliases are expanded; the limit is ",
                                 with_commas(most_values), " values"));
    }
    if (depth > deepest_nesting) throw Unreadable(mark, cat("values are nested more than ", deepest_nesting, " deep"));
    for (const Node& child : node.children) count(child, mark, depth + 1);
  }

  void open(Node::Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    require_plain_tag(mark, tag);
    open_.push_back({.node = Node::of(kind, origin_at(start_, mark)), .mark = mark, .anchor = anchor});
    count(open_.back().node, mark, open_.size());
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    // Merged keys come first, as in PyYAML. The mapping's own values win, then those of earlier merges.
    Node merged = Node::of(Node::Kind::mapping, done.node.origin);
    for (const Node& source : done.merges) {
      if (!source.is(Node::Kind::mapping)) throw Unreadable(done.mark, "<< takes a mapping or a list of mappings");
      for (const Node& child : source.children) {
        if (merged.find(child.key) == nullptr) merged.children.push_back(child);
      }
      require_few_keys(merged, done.mark);
    }
    if (!merged.children.empty()) {
      for (const Node& child : done.node.children) merged.set(child.key, child);
      done.node = std::move(merged);
    }
    if (done.anchor != YAML::NullAnchor) {
      count(done.node, done.mark, 0);
      anchors_[done.anchor] = done.node;
    }
    add(std::move(done.node), done.mark);
  }

  void add_new(Node node, const YAML::Mark& mark, YAML::anchor_t anchor) {
    count(node, mark, open_.size());
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    add(std::move(node), mark);
  }

  void add(Node node, const YAML::Mark& mark) {
    if (open_.empty()) {
      if (!root_.is(Node::Kind::null) && !node.is(Node::Kind::null)) {
        throw Unreadable(mark, "a second YAML document starts here; remove the --- or put it in a file of its own");
      }
      if (!node.is(Node::Kind::null)) root_ = std::move(node);
      return;
    }
    Open& parent = open_.back();
    if (parent.node.is(Node::Kind::list)) {
      parent.node.children.push_back(std::move(node));
    } else if (parent.key) {
      add_entry(parent, *parent.key, std::move(node));
      parent.key.reset();
    } else if (node.is(Node::Kind::scalar)) {
      parent.key = std::move(node);
    } else {
      throw Unreadable(mark, "a key must be a name; put text that starts with { or [ in quotes");
    }
  }

  void add_entry(Open& parent, const Node& key, Node value) {
    if (key.text == "<<" && !key.is_text) {
      if (value.is(Node::Kind::list)) {
        parent.merges.insert(parent.merges.end(), value.children.begin(), value.children.end());
      } else {
        parent.merges.push_back(std::move(value));
      }
    } else if (const Node* first = parent.node.find(key.text)) {
      std::string path;
      for (const Open& level : open_) path = dotted(path, level.key ? level.key->text : "");
      problems_.add(key.origin, path, cat("duplicate key, also at ", first->origin.str(), "; remove one of the two"));
    } else {
      value.key = key.text;
      value.origin = key.origin;
      parent.node.children.push_back(std::move(value));
      require_few_keys(parent.node, parent.mark);
    }
  }

  const Origin& start_;
  Problems& problems_;
  Node root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::size_t values_ = 0;
  std::size_t text_size_ = 0;
};

/// Reports a line that looks right in an editor but is not YAML. Some forms are suspect only once parsing has failed.
bool find_false_line(std::string_view text, const Origin& start, bool has_failed, Problems& problems) {
  int line_number = 0;
  for (const std::string& line : split(text, "\n")) {
    const Origin origin{start.source, start.is_file() ? start.line + line_number++ : 0};
    const std::string_view content = trim(line);
    if (content.empty() || content.starts_with('#')) continue;
    if (has_failed && (content.starts_with("```") || content.starts_with("//"))) {
      problems.add(origin, "",
                   cat("this line is a ", content[0] == '/' ? "// comment" : "Markdown fence",
                       "; remove it, or start it with #"));
      return true;
    }
    if (has_failed && line[line.find_first_not_of(' ')] == '\t') {
      problems.add(origin, "", "this line is indented with a tab, which YAML forbids; indent with spaces");
      return true;
    }
    if (content.starts_with("\u00a0") ||
        content.substr(0, content.find('#')).find(":\u00a0") != std::string_view::npos) {
      problems.add(origin, "", "this line has a no-break space, often pasted from a web page; type ordinary spaces");
      return true;
    }
  }
  return false;
}

/// JSON escapes a character beyond U+FFFF as two surrogates. YAML takes it only as one long escape.
std::string join_surrogate_escapes(std::string_view json) {
  const auto unit_at = [&](std::size_t at) {
    std::uint32_t unit = 0;
    if (json.size() >= at + 6 && json.substr(at).starts_with("\\u")) {
      std::from_chars(&json[at + 2], &json[at + 2] + 4, unit, 16);
    }
    return unit;
  };
  std::string out;
  while (!json.empty()) {
    const bool is_pair = unit_at(0) >> 10U == 0x36 && unit_at(6) >> 10U == 0x37;
    const std::size_t length = std::min<std::size_t>(json[0] == '\\' ? 2 : 1, json.size());
    out += is_pair ? "\\U" + hex(0x10000 + ((unit_at(0) & 0x3ffU) << 10U) + (unit_at(6) & 0x3ffU)).substr(8)
                   : std::string(json.substr(0, length));
    json.remove_prefix(is_pair ? 12 : length);
  }
  return out;
}

std::string advice_for(const std::string& message) {
  if (message == YAML::ErrorMsg::END_OF_MAP_FLOW) return "close the {, or put text that starts with { in quotes";
  if (message == YAML::ErrorMsg::END_OF_SEQ_FLOW) return "close the [";
  if (message.starts_with(YAML::ErrorMsg::INVALID_ESCAPE)) return "put text with backslashes in single quotes";
  return "check the indentation, and put text with ': ' in it, or { at its start, in quotes";
}

}  // namespace

Node parse_yaml(std::string_view text, const Origin& origin, Problems& problems) {
  try {
    if (find_false_line(text, origin, false, problems)) {
      problems.note_unread_file();
      return {};
    }

    std::istringstream stream{trim(text).starts_with('{') ? join_surrogate_escapes(text) : std::string(text)};
    YAML::Parser parser(stream);
    TreeBuilder builder(origin, problems);
    // On a stray comma the parser gives empty documents for ever.
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == 100) throw Unreadable(builder.last_mark, "not valid YAML; remove the stray comma or bracket");
    }
    return builder.take_root();
  } catch (const Unreadable& error) {
    problems.add(origin_at(origin, error.mark), "", error.what());
  } catch (const YAML::Exception& error) {
    if (!find_false_line(text, origin, true, problems)) {
      problems.add(origin_at(origin, error.mark), "", cat("not valid YAML (", error.msg, "); ", advice_for(error.msg)));
    }
  }
  problems.note_unread_file();
  return {};
}

Node read_yaml_file(const std::filesystem::path& path, Problems& problems) {
  if (path_exists(path / "recipe.yaml")) {
    throw Error(ExitCode::bad_recipe, path, ": is a folder; did you mean ", path / "recipe.yaml", "?");
  }
  const Origin start{path, 1};
  const std::string bytes = File::to_read(path, ExitCode::bad_recipe).take(largest_file + 1);
  const auto no_recipe = [&] {
    return Error(ExitCode::bad_recipe, path,
                 ": not a recipe, which is YAML text of at most 1 MiB (in UTF-16, with a byte-order mark); to start "
                 "from a checkpoint, set load_path");
  };
  if (bytes.size() > largest_file) throw no_recipe();
  std::string text;
  try {
    text = decode_text(bytes, path);
  } catch (const Error& error) {
    throw bytes.find('\0') == std::string::npos ? Error(ExitCode::bad_recipe, error.what()) : no_recipe();
  }
  if (text.find('\0') != std::string::npos) throw no_recipe();
  Node root = parse_yaml(text, start, problems);
  if (!root.is(Node::Kind::mapping) && !root.is(Node::Kind::null)) {
    problems.add(root.origin, "", "a recipe is a mapping of keys to values; write lines such as `max_duration: 10ep`");
    problems.note_unread_file();
  }
  return root.is(Node::Kind::mapping) ? root : Node::of(Node::Kind::mapping, start);
}

}  // namespace trainctl
