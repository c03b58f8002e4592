#include "data/tagged/tagged_corpus.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

/// Such as b-per or PER-B, which would be taken for types of their own.
bool is_in_other_notation(std::string_view tag) {
  return tag == "o" || tag.starts_with("b-") || tag.starts_with("i-") || tag.ends_with("-B") || tag.ends_with("_B");
}

}  // namespace

void TaggedDocument::add_word(std::string_view word, std::int64_t tag) {
  word = without_space_at_end(without_space_at_start(word));
  if (word.empty()) return;
  if (!text.empty()) text += ' ';
  words.push_back({std::ssize(words), std::ssize(text), std::ssize(text) + std::ssize(word), tag});
  text += word;
}

std::int64_t TaggedCorpus::label_for(const std::string& name, const std::string& place) {
  constexpr std::int64_t most_labels = 10'000;
  const auto [known, is_new] = numbers_.try_emplace(name, labels.size());
  if (!is_new) return known->second;
  if (name.empty()) throw Error(ExitCode::bad_data, place, ": has a blank tag; write O for a word outside any entity");
  if (known->second == most_labels) {
    throw Error(ExitCode::bad_data, place, ": the file has over ", with_commas(most_labels), " tags, such as ",
                in_quotes(name), "; check that its words are not taken for tags");
  }
  labels.push_back({name, place});
  return known->second;
}

std::int64_t TaggedCorpus::tag_for(const std::string& written, const std::string& place) {
  std::int64_t number = 0;
  const char* end = written.data() + written.size();
  const bool is_number = !written.empty() && std::from_chars(written.data(), end, number).ptr == end;
  // Among names, a 0 is a mistyped O.
  if (!is_number || (!has_numbers && !labels.empty())) return label_for(written, place);
  if (number_names.empty()) {
    throw BadKey("tag_names", "missing, and ", place, " has the number ", number,
                 " for a tag; list the tags' names in order, like [O, B-PER, I-PER]");
  }
  if (number < 0 || number >= std::ssize(number_names)) {
    throw Error(ExitCode::bad_data, place, ": the tag ", number, " has no name, as there are ", number_names.size(),
                ", counted from 0; correct it, or add to tag_names");
  }
  has_numbers = true;
  return label_for(number_names[static_cast<std::size_t>(number)], place);
}

TagSet TaggedCorpus::written_tags() const {
  std::vector<std::string> names;
  names.reserve(labels.size());
  for (const Label& label : labels) names.push_back(has_words ? label.name : "B-" + label.name);
  const auto usual = std::ranges::find_if(names, TagSet::has_usual_prefix);
  for (std::size_t label = 0; label < names.size(); ++label) {
    const std::string& name = names[label];
    if (name == "O" || TagSet::has_prefix(name) || (usual == names.end() && !is_in_other_notation(name))) continue;
    throw Error(ExitCode::bad_data, labels[label].first_place, ": the tag ", in_quotes(name), " is neither O nor like ",
                usual != names.end() ? *usual : "B-PER", "; correct it");
  }
  return TagSet(std::move(names));
}

TagSet TaggedCorpus::own_tags() const {
  const TagSet written = written_tags();
  return has_numbers ? TagSet(number_names).completed() : written.completed().sorted();
}

bool TaggedCorpus::fits(const TagSet& tags) const {
  const TagSet written = written_tags();
  return std::ranges::all_of(written.types(),
                             [&](const std::string& type) { return tags.type_named(type).has_value(); });
}

void TaggedCorpus::find_entities(const TagSet& tags) {
  const TagSet written = written_tags();
  std::vector<std::int64_t> types(written.types().size());
  for (std::size_t label = 0; label < labels.size(); ++label) {
    const std::optional<std::int64_t> own = written.type_of(static_cast<std::int64_t>(label));
    const std::optional<std::int64_t> known =
        own ? tags.type_named(written.types()[static_cast<std::size_t>(*own)]) : tags.outside();
    if (!known) {
      throw Error(ExitCode::bad_data, labels[label].first_place, ": the tag ", in_quotes(labels[label].name),
                  " is none of the model's, whose types are ", few_of(tags.types(), 12),
                  "; correct it, or train on data that has it");
    }
    if (own) types[static_cast<std::size_t>(*own)] = *known;
  }
  for (TaggedDocument& document : documents) {
    if (has_words) document.entities = written.entities_in(document.words);
    for (Entity& entity : document.entities) entity.type = types[static_cast<std::size_t>(entity.type)];
  }
}

}  // namespace trainctl
