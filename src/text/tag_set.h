#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace trainctl {

/// A typed stretch of a text, in bytes.
struct Entity {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t type = 0;

  auto operator<=>(const Entity&) const = default;
};

struct TaggedWord {
  std::int64_t number = 0;  ///< Words whose numbers do not follow each other are of different texts.
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t tag = 0;
};

/// The tags that a model gives to words, and the entities that they spell. Tags with prefixes follow IOB1, IOB2, BIOES,
/// BILOU or BMES. Without prefixes, a run of one tag is an entity if there is an O. Otherwise each word is one, as for
/// parts of speech.
class TagSet {
 public:
  explicit TagSet(std::vector<std::string> names);

  /// Whether it is like B-PER.
  static bool has_prefix(std::string_view name);
  /// Whether it starts with B- or I-. A few parts of speech look as if they had one of the other prefixes.
  static bool has_usual_prefix(std::string_view name) { return name.starts_with("B-") || name.starts_with("I-"); }

  const std::vector<std::string>& names() const { return names_; }
  const std::vector<std::string>& types() const { return types_; }
  std::optional<std::int64_t> type_named(const std::string& name) const;
  /// Nothing for O.
  std::optional<std::int64_t> type_of(std::int64_t tag) const { return tags_.at(static_cast<std::size_t>(tag)).type; }
  std::optional<std::int64_t> outside() const;

  /// That of word `index` in an entity of `count` words.
  std::int64_t tag_for(std::int64_t type, std::int64_t index, std::int64_t count) const;
  /// As conlleval and seqeval read tags: an I that continues nothing starts an entity.
  std::vector<Entity> entities_in(std::span<const TaggedWord> words) const;

  /// The same, followed by the tags that it lacks to spell an entity of any type and length.
  TagSet completed() const;
  /// O first, and then by type.
  TagSet sorted() const;

 private:
  enum Part : std::uint8_t { begin, inside, end, single, parts };
  struct Tag {
    std::optional<std::int64_t> type;
    Part part = single;
    bool is_prefixed = false;
  };

  static Part part_of(char letter);

  std::vector<std::string> names_;
  std::vector<Tag> tags_;
  std::vector<std::string> types_;
  std::vector<std::array<std::optional<std::int64_t>, parts>> tags_of_type_;
  bool marks_ends_ = false;
};

}  // namespace trainctl
