#include "text/jinja/traced_text.h"

#include <algorithm>

#include "text/jinja/budget.h"

namespace trainctl::jinja {

void Text::append(std::string_view bytes, Source source) {
  if (bytes.empty()) return;
  Budget::check_text_size(size() + bytes.size());
  Budget::spend_bytes(bytes.size());
  if (source != no_source) add_origin(size(), size() + bytes.size(), source);
  bytes_ += bytes;
}

void Text::append(const Text& other, std::string_view part) {
  if (part.empty()) return;
  const std::size_t start = size();
  append(part);
  const auto begin = static_cast<std::size_t>(part.data() - other.bytes_.data());
  const std::size_t end = begin + part.size();
  auto origin = std::ranges::partition_point(other.origins_, [&](const Origin& each) { return each.end <= begin; });
  for (; origin != other.origins_.end() && origin->begin < end; ++origin) {
    const std::size_t from = std::max<std::size_t>(origin->begin, begin) - begin;
    const std::size_t to = std::min<std::size_t>(origin->end, end) - begin;
    add_origin(start + from, start + to, origin->source);
  }
}

Text Text::part(std::string_view bytes) const {
  Text text;
  text.append(*this, bytes);
  return text;
}

void Text::add_origin(std::size_t begin, std::size_t end, Source source) {
  Budget::spend_bytes(sizeof(Origin));
  if (!origins_.empty() && origins_.back().end == begin && origins_.back().source == source) {
    origins_.back().end = static_cast<std::uint32_t>(end);
  } else {
    origins_.push_back({static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end), source});
  }
}

}  // namespace trainctl::jinja
