#include "text/tag_set.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace trainctl {
namespace {

constexpr std::string_view outside_tag = "O";
constexpr std::string_view tag_letters = "BIMELSU";

}  // namespace

bool TagSet::has_prefix(std::string_view name) {
  return name.size() > 2 && tag_letters.find(name[0]) != std::string_view::npos && (name[1] == '-' || name[1] == '_');
}

TagSet::Part TagSet::part_of(char letter) {
  constexpr std::array by_letter = {begin, inside, inside, end, end, single, single};
  return by_letter.at(tag_letters.find(letter));
}

TagSet::TagSet(std::vector<std::string> names) : names_(std::move(names)) {
  // Data with one type may leave its name out.
  const auto is_prefixed = [](const std::string& name) {
    return has_prefix(name) || is_among(name, {outside_tag, "B", "I"});
  };
  const bool has_prefixes = std::ranges::any_of(names_, has_usual_prefix) || std::ranges::all_of(names_, is_prefixed);
  const Part unmarked = outside() ? inside : single;
  std::map<std::string, std::size_t> known;
  for (const std::string& name : names_) {
    Tag& tag = tags_.emplace_back();
    if (name == outside_tag) continue;
    std::string type = name;
    tag.is_prefixed = has_prefixes && is_prefixed(name);
    if (tag.is_prefixed) type = name.size() > 2 ? name.substr(2) : "entity";
    const auto [entry, is_new] = known.try_emplace(type, types_.size());
    if (is_new) {
      types_.push_back(type);
      tags_of_type_.emplace_back();
    }
    tag.type = static_cast<std::int64_t>(entry->second);
    tag.part = tag.is_prefixed ? part_of(name[0]) : unmarked;
    tags_of_type_[entry->second].at(tag.part) = std::ssize(tags_) - 1;
    marks_ends_ = marks_ends_ || tag.part == end || tag.part == single;
  }
}

std::optional<std::int64_t> TagSet::type_named(const std::string& name) const {
  const auto found = std::ranges::find(types_, name);
  return found != types_.end() ? std::optional(found - types_.begin()) : std::nullopt;
}

std::optional<std::int64_t> TagSet::outside() const {
  const auto found = std::ranges::find(names_, outside_tag);
  return found != names_.end() ? std::optional(found - names_.begin()) : std::nullopt;
}

std::int64_t TagSet::tag_for(std::int64_t type, std::int64_t index, std::int64_t count) const {
  Part wanted = index == 0 ? begin : inside;
  if (marks_ends_ && index + 1 == count) wanted = count == 1 ? single : end;
  const auto& tags = tags_of_type_.at(static_cast<std::size_t>(type));
  for (const Part part : {wanted, index == 0 ? begin : inside, inside, begin, end}) {
    if (const std::optional<std::int64_t> tag = tags.at(part)) return *tag;
  }
  return tags[single].value();
}

std::vector<Entity> TagSet::entities_in(std::span<const TaggedWord> words) const {
  std::vector<Entity> entities;
  std::optional<std::int64_t> open_until;  // The number of a word that may continue the last entity.
  for (const TaggedWord& word : words) {
    const auto& [type, part, is_prefixed] = tags_.at(static_cast<std::size_t>(word.tag));
    if (!type) continue;
    if (open_until == word.number && entities.back().type == *type && (part == inside || part == end)) {
      entities.back().end = word.end;
    } else {
      entities.push_back({word.begin, word.end, *type});
    }
    open_until = part == begin || part == inside ? std::optional(word.number + 1) : std::nullopt;
  }
  return entities;
}

TagSet TagSet::completed() const {
  std::array<char, parts> letters = {'B', 'I', 'E', 'S'};
  std::map<std::int64_t, std::string> endings;  // By type.
  for (std::size_t i = 0; i < tags_.size(); ++i) {
    const auto& [type, part, is_prefixed] = tags_[i];
    if (!type || !is_prefixed) continue;
    letters.at(part) = names_[i][0];
    endings[*type] = names_[i].substr(1);
  }
  std::vector<std::string> all = names_;
  if (!endings.empty() && !outside()) all.emplace_back(outside_tag);
  for (const auto& [type, ending] : endings) {
    for (std::size_t part = 0; part < (marks_ends_ ? parts : end); ++part) {
      if (!tags_of_type_[static_cast<std::size_t>(type)].at(part)) all.push_back(letters.at(part) + ending);
    }
  }
  return TagSet(std::move(all));
}

TagSet TagSet::sorted() const {
  std::map<std::tuple<std::string, Part, std::string>, std::string> by_rank;
  for (std::size_t i = 0; i < tags_.size(); ++i) {
    const auto& [type, part, is_prefixed] = tags_[i];
    by_rank[{type ? types_[static_cast<std::size_t>(*type)] : "", part, names_[i]}] = names_[i];
  }
  std::vector<std::string> ordered;
  ordered.reserve(by_rank.size());
  for (const auto& [rank, name] : by_rank) ordered.push_back(name);
  return TagSet(std::move(ordered));
}

}  // namespace trainctl
