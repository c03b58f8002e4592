#include "data/table/total_rows.h"

#include <algorithm>

namespace trainctl {

namespace {

constexpr double rounding = 2e-3;

enum class Label : std::uint8_t { none, mean, sum };

Label label_of(std::string_view text) {
  constexpr std::array<std::string_view, 19> sums = {
      "total",  "totals", "subtotal", "sum",   "summe", "gesamt", "gesamtergebnis", "insgesamt", "totale", "totaal",
      "totalt", "somme",  "suma",     "summa", "итого", "всего",  "合计",           "合計",      "总计"};
  constexpr std::size_t longest_label = 40;
  if (text.size() < 3 || text.size() > longest_label) return Label::none;
  // Most texts are ruled out by their ends.
  const auto is_at = [&](std::size_t at, std::string_view part) {
    return std::ranges::equal(text.substr(at, part.size()), part, {}, [](char character) { return character | 0x20; });
  };
  const auto starts = [&](std::string_view part) { return is_at(0, part); };
  constexpr std::array<std::string_view, 10> beginnings = {"tot", "sub", "sum", "som", "ges",
                                                           "ins", "ave", "avg", "mea", "all"};
  const bool may_be_one = static_cast<unsigned char>(text[0]) >= 0x80 || std::ranges::any_of(beginnings, starts) ||
                          text.back() == ':' || is_at(text.size() - 3, "tal") || is_at(text.size() - 3, "als");
  if (!may_be_one) return Label::none;
  std::string key = folded(text);
  if (key.ends_with(':')) key.pop_back();
  if (key == "average" || key == "mean" || key == "avg" || key == "all") return Label::mean;
  const std::string_view first = std::string_view(key).substr(0, key.find(' '));
  const std::string_view last = std::string_view(key).substr(key.rfind(' ') + 1);
  return std::ranges::count(sums, first) + std::ranges::count(sums, last) > 0 ? Label::sum : Label::none;
}

bool is_near(const NumberReading& value, const std::array<double, 2>& wanted, double tolerance) {
  const auto agrees = [&](double a, double b) { return b != 0 && std::abs(a - b) <= tolerance * std::abs(b); };
  return agrees(value.value(false), wanted[0]) || agrees(value.value(true), wanted[1]);
}

}  // namespace

void TotalRows::observe(const RowSource& rows, std::span<const NumberReading> numbers) {
  sums_.resize(numbers.size());
  const std::int64_t index = rows_seen_++;
  Label label = Label::none;
  bool has_gap = false;  // A blank, or a label among numbers.
  bool has_numbers = false;
  bool outgrows_column = false;  // As a sum must.
  for (std::size_t column = 0; column < numbers.size(); ++column) {
    if (numbers[column].is_number()) {
      has_numbers = true;
      outgrows_column = outgrows_column || std::abs(numbers[column].value(false)) > sums_[column].largest;
      continue;
    }
    const TableCell& cell = rows.cells()[column];
    const Label own = label_of(cell.text);
    label = std::max(label, own);
    has_gap = has_gap || cell.is_empty() || (own != Label::none && 2 * sums_[column].count > index);
  }
  if (!has_numbers) return;  // Such as a footnote.
  const Evidence evidence = label != Label::none || outgrows_column ? weigh(numbers) : Evidence{};
  const auto row = [&] { return Row{index, rows.place(), {numbers.begin(), numbers.end()}, label == Label::sum}; };

  const bool adds_up = evidence.rough_sums > 0 && (has_gap || 2 * evidence.rough_sums >= evidence.numbers);
  const bool is_sum_by_label =
      label == Label::sum && !has_labels_in_data_ && (has_gap || outgrows_column || evidence.rough_sums > 0);
  const bool is_sum_by_numbers =
      index >= 4 && 2 * evidence.sums >= evidence.numbers && evidence.sums + (has_gap ? 1 : 0) >= 2;
  const bool is_mean =
      label == Label::mean && !has_labels_in_data_ && index >= 4 && (evidence.means == evidence.numbers || adds_up);
  if (label == Label::sum && adds_up && !has_labels_in_data_) {
    certain_.push_back(row());
    for (Sums& column : sums_) column.section = {};
    rows_in_section_ = 0;
  } else if (index > 0 && (is_sum_by_label || is_sum_by_numbers || is_mean) && trailing_.size() < 3) {
    trailing_.push_back(row());
  } else {
    if (index == 0) leading_ = row();
    has_labels_in_data_ = has_labels_in_data_ || (index > 0 && label == Label::sum);
    for (const Row& ordinary : trailing_) {
      add(ordinary.numbers);
      has_labels_in_data_ = has_labels_in_data_ || ordinary.is_labelled;
    }
    trailing_.clear();
    add(numbers);
  }
}

TotalRows::Evidence TotalRows::weigh(std::span<const NumberReading> numbers) const {
  Evidence evidence;
  for (std::size_t column = 0; column < numbers.size(); ++column) {
    const NumberReading& value = numbers[column];
    if (!value.is_number()) continue;
    const Sums& above = sums_[column];
    const auto count = static_cast<double>(above.count);
    ++evidence.numbers;
    const bool is_sum = above.count >= 2 && is_near(value, above.all, rounding);
    evidence.rough_sums += static_cast<int>(
        is_sum || (rows_in_section_ >= (certain_.empty() ? 2 : 1) && is_near(value, above.section, rounding)));
    evidence.sums +=
        static_cast<int>(is_sum && is_near(value, above.all, 1e-4) && std::abs(value.value(false)) > above.largest);
    evidence.means +=
        static_cast<int>(is_near({value.value(false) * count, value.value(true) * count}, above.all, 5 * rounding));
  }
  return evidence;
}

void TotalRows::add(std::span<const NumberReading> numbers) {
  ++rows_in_section_;
  for (std::size_t column = 0; column < numbers.size(); ++column) {
    if (!numbers[column].is_number()) continue;
    Sums& sums = sums_[column];
    for (std::size_t mark = 0; mark < 2; ++mark) {
      sums.all[mark] += numbers[column].value(mark == 1);
      sums.section[mark] += numbers[column].value(mark == 1);
    }
    sums.largest = std::max(sums.largest, std::abs(numbers[column].value(false)));
    if (sums.count++ > 0) {
      sums.largest_after_first = std::max(sums.largest_after_first, std::abs(numbers[column].value(false)));
    }
  }
}

/// A first row that is the sum of the rest makes up half of the whole.
bool TotalRows::sums_up_the_rest(const Row& first) const {
  int numbers = 0;
  int sums = 0;
  for (std::size_t column = 0; column < sums_.size(); ++column) {
    const NumberReading& value = first.numbers[column];
    if (!value.is_number()) continue;
    ++numbers;
    const NumberReading twice{2 * value.value(false), 2 * value.value(true)};
    const Sums& all = sums_[column];
    const bool is_largest = std::abs(value.value(false)) > all.largest_after_first;
    sums +=
        static_cast<int>(all.count > 4 && is_largest && is_near(twice, all.all, first.is_labelled ? rounding : 1e-5));
  }
  return sums > 0 && (first.is_labelled || 2 * sums >= numbers);
}

TotalRows::Found TotalRows::found() const {
  std::vector<Row> rows = certain_;
  rows.insert(rows.end(), trailing_.begin(), trailing_.end());
  if (leading_ && sums_up_the_rest(*leading_)) rows.push_back(*leading_);
  std::ranges::sort(rows, {}, &Row::index);
  Found found{.first_place = rows.empty() ? "" : rows[0].place};
  std::ranges::transform(rows, std::back_inserter(found.rows), &Row::index);
  return found;
}

}  // namespace trainctl
