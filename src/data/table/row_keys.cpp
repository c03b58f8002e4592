#include "data/table/row_keys.h"

#include <algorithm>
#include <bit>

#include "data/split/text_keys.h"

namespace trainctl {

namespace {

/// Rounded to two digits, with a blank as 0.
std::uint64_t coarse_bits(double value) {
  constexpr unsigned dropped = 18;
  return std::isnan(value)
             ? 0
             : (std::bit_cast<std::uint32_t>(static_cast<float>(value) + 0.0F) + (1U << (dropped - 1))) >> dropped;
}

/// Without case, spaces and punctuation.
std::uint64_t hash_of_letters(std::string text) {
  std::erase_if(text, [](unsigned char character) { return character < 0x80 && std::isalnum(character) == 0; });
  return xxh3_bits(lower(text));
}

}  // namespace

std::uint64_t rounded_bits(double value) {
  return std::isnan(value) ? 1 : std::bit_cast<std::uint32_t>(static_cast<float>(value) + 0.0F);
}

SampleKey key_of_texts(std::span<const std::string> texts) {
  constexpr std::size_t text_end_size = 32;
  const std::string text = join(texts, "\xff");
  SampleKey key = key_by_ends(text, text_end_size);
  key.parts[SampleKey::coarse_part] = static_cast<std::uint32_t>(hash_with(hash_of_letters(text), 0));
  return key;
}

RowKeys::RowKeys(const std::vector<TableColumn>& inputs) {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (!inputs[input].part) order_.push_back(input);
  }
  std::ranges::sort(order_, {}, [&](std::size_t input) { return std::string_view(inputs[input].name); });
}

/// A key's parts are every other column, so one of them outlasts a correction of a cell or of a whole column.
SampleKey RowKeys::key_of(std::span<const Value> values, std::span<const std::string> texts,
                          std::uint64_t& digits) const {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  constexpr std::size_t coarse_columns = 8;  // With more, rounding would change nearly every row's.
  std::array<std::uint64_t, 2> halves = {1, 2};
  std::uint64_t coarse = 3;
  for (std::size_t place = 0; place < order_.size(); ++place) {
    const auto& [number, category] = values[order_[place]];
    const std::uint64_t bits = category ? *category : rounded_bits(number);
    if (!category) digits = (std::rotl(digits, 29) ^ std::bit_cast<std::uint64_t>(number)) * odd;
    if (place < coarse_columns) coarse = (std::rotl(coarse, 29) ^ (category ? bits : coarse_bits(number))) * odd;
    // The two take turns.
    halves = {halves[1], (std::rotl(halves[0], 29) ^ bits) * odd};
  }
  if (!texts.empty()) return key_of_texts(texts);
  SampleKey key = key_of_halves(hash_with(halves[0], 0), hash_with(halves[1], 0));
  key.parts[SampleKey::coarse_part] = static_cast<std::uint32_t>(hash_with(coarse, 0));
  return key;
}

}  // namespace trainctl
