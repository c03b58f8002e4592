#pragma once

#include <unordered_map>

#include "text/tag_set.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// A text with its entities. One that came as words has them joined by spaces.
struct TaggedDocument {
  std::string text;
  std::vector<TaggedWord> words;  ///< Empty if it came with spans.
  std::vector<Entity> entities;   ///< In order, and apart from each other.
  std::string place;
  std::size_t article = 0;  ///< How many lines of -DOCSTART- came before it.

  /// A blank word is left out.
  void add_word(std::string_view word, std::int64_t tag);
};

/// What a file holds. Its words' tags, and the types of its spans, are places in `labels`.
struct TaggedCorpus {
  struct Label {
    std::string name;
    std::string first_place;
  };

  std::vector<TaggedDocument> documents;
  std::vector<Label> labels;
  bool has_words = true;
  std::string text_field = "text";
  std::vector<std::string> number_names;  ///< What tags that are numbers stand for.
  bool has_numbers = false;

  std::int64_t label_for(const std::string& name, const std::string& place);
  /// The same for a word's tag, which may be a number.
  std::int64_t tag_for(const std::string& written, const std::string& place);

  /// The tags that spell its entities. Throws if only some of its own have a prefix.
  TagSet own_tags() const;
  /// Whether `tags` has each of its types.
  bool fits(const TagSet& tags) const;
  /// Gives each document its entities, with the types of `tags`. Throws for a type that those lack.
  void find_entities(const TagSet& tags);

 private:
  /// With a tag for each label.
  TagSet written_tags() const;

  std::unordered_map<std::string, std::int64_t> numbers_;
};

}  // namespace trainctl
