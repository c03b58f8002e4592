#include <algorithm>
#include <cstring>
#include <set>

#include "base/random.h"
#include "config/key_paths.h"
#include "config/yaml_writer.h"
#include "recipe/recipe.h"
#include "support/support.h"

namespace trainctl::test {
namespace {

/// The offsets of bytes that the constructor writes and no described member covers.
std::vector<std::size_t> undescribed_bytes(const Kind& kind) {
  std::vector<bool> is_untouched(kind.size, true);
  std::vector<bool> is_described(kind.size, false);
  for (const int pattern : {0xaa, 0x55}) {
    auto* storage = static_cast<std::byte*>(::operator new(kind.size));
    std::memset(storage, pattern, kind.size);
    const std::unique_ptr<Hparams> object(kind.construct(storage));
    for (std::size_t i = 0; i < kind.size; ++i) {
      is_untouched[i] = is_untouched[i] && storage[i] == static_cast<std::byte>(pattern);
    }
    for (const Field& field : Fields(*object)) {
      if (!field.member.empty()) {
        std::fill_n(is_described.begin() + (field.member.data() - storage), field.member.size(), true);
      }
    }
  }
  std::vector<std::size_t> offsets;
  for (std::size_t i = sizeof(void*); i < kind.size; ++i) {
    if (!is_untouched[i] && !is_described[i]) offsets.push_back(i);
  }
  return offsets;
}

void for_each_kind(const Kind& kind, const std::function<void(const Kind&)>& visit,
                   std::set<const Registry*> above = {}) {
  visit(kind);
  const Defaults defaults(kind);
  for (const Field& field : defaults.fields) {
    if (field.registry == nullptr || !above.insert(field.registry).second) continue;
    for (const Kind& entry : field.registry->kinds) for_each_kind(entry, visit, above);
  }
}

struct Forgetful final : Hparams {
  bool described = false;
  bool forgotten = false;
  double rate = 0;

  void describe(Fields& f) override {
    f("described", described, "");
    f("rate", rate, "");
  }
};

struct TwoReleases final : Hparams {
  Section<Forgetful> newer;
  Section<Forgetful> older;

  void describe(Fields& f) override {
    f("newer", newer, "", {.since = 2});
    f("older", older, "");
  }
};

constexpr const char* least_recipe =
    "{model: {mlp: {}}, train_dataset: {digits: {}}, train_batch_size: 8, max_duration: 1ep}";

std::string awkward_text(RandomKey key) {
  constexpr std::array<std::string_view, 28> pieces = {"no",    "007", "1e3", "null", "~",  " ", ":",  "#",   "'", "\"",
                                                       "\\",    "\n",  "\t",  "é",    "😀", "-", "[",  "&",   "*", "!",
                                                       "0x1ba", "5ep", ".",   "a",    "%",  ",", ": ", "true"};
  std::string text;
  for (std::int64_t i = 0; i <= key.below(0, 4); ++i) {
    text += pieces.at(static_cast<std::size_t>(key.below(i + 1, pieces.size())));
  }
  return text;
}

/// A random value for `key`, which may well be invalid.
std::string random_value(const KeyPath& key, RandomKey draw) {
  const auto pick = [&](const auto& options) {
    return std::string(options[static_cast<std::size_t>(draw.below(0, std::ssize(options)))]);
  };
  if (key.field.is_choice()) return pick(key.field.registry->keys());
  if (!key.field.type.names.empty()) return pick(key.field.type.names);
  switch (key.field.type.scalar) {
    case ValueType::Scalar::boolean: return pick(std::array{"yes", "off", "1", "False"});
    case ValueType::Scalar::integer: return pick(std::array{"1", "1e3", "10_000", "007", "None"});
    case ValueType::Scalar::number: return shortest(std::pow(10, -12 * static_cast<double>(draw.uniform(0))));
    case ValueType::Scalar::time:
    case ValueType::Scalar::interval:
    case ValueType::Scalar::wall_time: return pick(std::array{"3ep", "1e3BA", ".25dur", "1e-7dur", "90m", "0.5s"});
    default: return awkward_text(draw);
  }
}

}  // namespace

TEST_CASE("a member that describe forgets is found, even one that hides in padding") {
  CHECK(undescribed_bytes(kind<Forgetful>("", "")).size() == 1);
}

TEST_CASE("every member of every hparams struct is described once, with help") {
  for_each_kind(recipe_kind, [](const Kind& kind) {
    CAPTURE(kind.key);
    CHECK(undescribed_bytes(kind).empty());
    const Defaults defaults(kind);
    for (const Field& field : defaults.fields) {
      CHECK(defaults.fields.find(field.name) == &field);
      CHECK_FALSE(field.help.empty());
    }
  });
}

TEST_CASE("a key from a later release does not take an older key's suffix") {
  CHECK(find_key("rate", {}, kind<TwoReleases>("", "")).full() == "older.rate");
  CHECK(find_key("newer.rate", {}, kind<TwoReleases>("", "")).full() == "newer.rate");
}

TEST_CASE("any text survives being written and read") {
  for (std::int64_t i = 0; i < 2000; ++i) {
    Node mapping = Node::of(Node::Kind::mapping);
    const std::string text = awkward_text(RandomKey(1).with(i));
    mapping.set("key", Node::string(text));
    CAPTURE(to_yaml(mapping));
    REQUIRE(yaml(to_yaml(mapping)).find("key")->text == text);
  }
}

TEST_CASE("the dump of any valid recipe reads back as the same recipe") {
  int valid_changes = 0;
  for (std::int64_t seed = 0; seed < 20; ++seed) {
    std::string dump = Recipe({}, yaml(least_recipe)).to_yaml();
    for (std::int64_t step = 0; step < 25; ++step) {
      const RandomKey draw = RandomKey(seed).with(step);
      const std::vector<KeyPath> keys = key_paths(yaml(dump), recipe_kind);
      const KeyPath& key = keys[static_cast<std::size_t>(draw.below(0, std::ssize(keys)))];
      const Override change = Override::parse(cat(key.full(), '=', random_value(key, draw.with(1))));
      if (code_of([&] { dump = Recipe({.overrides = {change}}, yaml(dump)).to_yaml(); }) != ExitCode::ok) continue;
      ++valid_changes;
      REQUIRE(Recipe({}, yaml(dump)).to_yaml() == dump);
    }
  }
  CHECK(valid_changes > 150);
}

TEST_CASE("a field's type decides what a scalar means") {
  CHECK(Codec<std::int64_t>::read(Node::scalar("1e3")) == 1000);
  CHECK(Codec<std::int64_t>::read(Node::scalar("10_000")) == 10'000);
  CHECK(Codec<std::int64_t>::read(Node::scalar("010")) == 10);
  CHECK(Codec<double>::read(Node::scalar("1e-3")) == 0.001);
  CHECK(Codec<std::string>::read(Node::scalar("007")) == "007");
  CHECK(Codec<std::string>::read(Node::scalar("None")) == "None");
  CHECK_FALSE(Codec<std::optional<std::string>>::read(Node::scalar("None")));
  CHECK(Codec<std::vector<double>>::read(Node::scalar("2")) == std::vector{2.0});
  CHECK(Codec<std::vector<double>>::read(yaml("{a: 1, b: 2}")) == std::vector{1.0, 2.0});
  CHECK(Codec<Node>::read(Node::scalar(R"({"a": 1})")).find("a")->text == "1");
  CHECK(Codec<LogLevel>::read(Node::scalar("3")) == LogLevel::batch);
  CHECK(Codec<LogLevel>::read(Node::scalar("EPOCH")) == LogLevel::epoch);
  for (const char* bad : {"3.7", "", "1,000", "true", "1e30"}) {
    CHECK_THROWS_AS(Codec<std::int64_t>::read(Node::scalar(bad)), BadValue);
  }
  CHECK_THROWS_AS(Codec<double>::read(Node::scalar("nan")), BadValue);
  CHECK_THROWS_AS(Codec<std::vector<double>>::read(yaml("[[1]]")), BadValue);
}

TEST_CASE("a merge gives way to the mapping's own keys, and to earlier merges") {
  const Node root = yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}");
  CHECK(to_flow_yaml(*root.find("c")) == "{x: 3, y: 1, z: 2}");
  CHECK(to_flow_yaml(*root.find("a")) == "{x: 1, y: 1}");
}

TEST_CASE("YAML that would expand without bound is refused") {
  std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 12; ++level) {
    laughs +=
        cat('a', level, ": &a", level, " [", join(std::vector<std::string>(9, cat("*a", level - 1)), ", "), "]\n");
  }
  CHECK_THROWS_WITH(yaml(laughs), ContainsSubstring("too large"));
  CHECK_THROWS_WITH(yaml("a: " + std::string(100, '[') + std::string(100, ']')), ContainsSubstring("nested"));
  CHECK_THROWS_WITH(yaml("a: &a [*a]"), ContainsSubstring("cycle"));
  CHECK_THROWS_AS(yaml(","), Error);
}

}  // namespace trainctl::test
