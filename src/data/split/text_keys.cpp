#include "data/split/text_keys.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/signals.h"
#include "data/split/key_index.h"

namespace trainctl {
namespace {

constexpr std::int64_t tokens_at_a_time = 1 << 21;

/// For each id, whether it ends a line. WordPiece has no line ends, so there a sentence stands in.
std::vector<char> line_ends(const Tokenizer* tokenizer) {
  if (tokenizer == nullptr) return {};
  std::vector<char> ends(static_cast<std::size_t>(tokenizer->size()));
  const auto mark = [&](const auto& is_end) {
    for (TokenId id = 0; id < tokenizer->size(); ++id) {
      if (!tokenizer->is_special(id) && is_end(tokenizer->bytes_of(id))) ends[static_cast<std::size_t>(id)] = 1;
    }
  };
  mark([](const std::string& text) { return text.find('\n') != std::string::npos; });
  if (std::ranges::count(ends, 1) == 0) mark([](const std::string& text) { return trim(text) == "."; });
  if (const auto end = tokenizer->special().end) ends.at(static_cast<std::size_t>(*end)) = 1;
  return ends;
}

/// Calls `sink` with the end of each line. A long one is also cut where a hash of its last four tokens says so, which
/// is content-defined chunking: the same text is cut at the same places wherever it stands.
template <class Id>
void find_line_ends(const TokenFile& tokens, const std::vector<char>& ends, const auto& sink) {
  constexpr std::int64_t shortest_cut = 48;
  const char* bytes = tokens.bytes_of(0, tokens.size()).data();
  std::int64_t start = 0;
  std::uint64_t recent = 0;
  for (std::int64_t at = 0; at < tokens.size();) {
    for (const std::int64_t stop = std::min(at + tokens_at_a_time, tokens.size()); at < stop;) {
      Id id = 0;
      std::memcpy(&id, bytes + (at * std::int64_t{sizeof id}), sizeof id);
      ++at;
      recent = (recent << 16U) + id;
      const bool is_cut = (recent * 0x9e3779b97f4a7c15) >> 58U == 1 && at - start >= shortest_cut;
      if (is_cut || (id < ends.size() && ends[id] != 0)) {
        start = at;
        sink(start);
      }
    }
    tokens.release();
    throw_if_stop_requested();
  }
  if (start < tokens.size()) sink(tokens.size());
}

}  // namespace

SampleKey key_by_ends(std::string_view bytes, std::size_t end_size) {
  end_size = std::min(end_size, bytes.size());
  return {xxh3_bits(bytes),
          {static_cast<std::uint32_t>(xxh3_bits(bytes.substr(0, end_size))),
           static_cast<std::uint32_t>(xxh3_bits(bytes.substr(bytes.size() - end_size)))}};
}

void mark_repeats_common(DataIdentity& identity, const std::function<bool(std::size_t)>& may_be_common) {
  KeyIndex first(identity.keys.size());
  identity.is_common.assign(identity.keys.size(), false);
  for (std::size_t i = 0; i < identity.keys.size(); ++i) {
    if (!may_be_common(i)) continue;
    const std::size_t twin = first.find_or_add(identity.keys[i].inputs, i);
    if (twin != i) identity.is_common[i] = identity.is_common[twin] = true;
  }
}

DataIdentity identify_records(const TokenFile& tokens) {
  constexpr std::int64_t end_tokens = 24;
  DataIdentity identity{.fingerprint = hex(tokens.fingerprint())};
  std::int64_t released = 0;
  for (std::int64_t index = 0; index < tokens.records(); ++index) {
    const auto [begin, length, prompt_length] = tokens.record(index);
    if (prompt_length > 1) {
      identity.keys.push_back(key_of_halves(xxh3_bits(tokens.bytes_of(begin, prompt_length)),
                                            xxh3_bits(tokens.bytes_of(begin + prompt_length, length - prompt_length))));
      // A template changes the prompt and the completion's start.
      const std::int64_t end = std::min<std::int64_t>(end_tokens, length - prompt_length);
      identity.keys.back().parts[SampleKey::coarse_part] =
          static_cast<std::uint32_t>(xxh3_bits(tokens.bytes_of(begin + length - end, end)));
    } else {
      identity.keys.push_back(
          key_by_ends(tokens.bytes_of(begin, length), static_cast<std::size_t>(end_tokens * tokens.width())));
    }
    identity.starts.push_back(begin);
    if (begin - released < tokens_at_a_time) continue;
    tokens.release();
    released = begin;
  }
  identity.starts.push_back(tokens.size());
  return identity;
}

DataIdentity identify_passages(const TokenFile& tokens, const Tokenizer* tokenizer, std::int64_t lines) {
  constexpr std::int64_t shortest_last_line = 4;  // Empty lines are too many to end passages.
  DataIdentity identity{.starts = {0}};
  std::int64_t line_start = 0;
  std::uint64_t passage = 0;
  const auto add_line = [&](std::int64_t end) {
    const std::int64_t length = end - line_start;
    const std::uint64_t line = xxh3_bits(tokens.bytes_of(line_start, length));
    line_start = end;
    passage = hash_with(passage, line);
    const bool is_last = ((line >> 32U) & static_cast<std::uint64_t>(lines - 1)) == 0 && length >= shortest_last_line;
    if (lines > 1 && !is_last && end < tokens.size()) return;
    identity.keys.push_back({std::exchange(passage, 0), {static_cast<std::uint32_t>(line), 0}});
    identity.starts.push_back(end);
  };
  const std::vector<char> ends = line_ends(tokenizer);
  tokens.width() == 2 ? find_line_ends<std::uint16_t>(tokens, ends, add_line)
                      : find_line_ends<std::uint32_t>(tokens, ends, add_line);
  mark_repeats_common(identity, [](std::size_t /*passage*/) { return true; });
  return identity;
}

std::int64_t lines_a_passage(std::int64_t tokens) {
  constexpr std::int64_t most_tokens_by_line = 1 << 22;
  std::int64_t lines = 1;
  while (tokens / lines > most_tokens_by_line) lines *= 4;
  return lines;
}

}  // namespace trainctl
