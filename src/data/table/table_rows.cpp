#include "data/table/table_rows.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/log.h"
#include "data/split/row_rarity.h"
#include "data/split/text_keys.h"

namespace trainctl {

namespace {

/// A code is stored as a float, which counts exactly only up to 2^24.
void require_few_categories(std::int32_t code, const RowSource& source, const TableColumn& column) {
  constexpr std::int32_t most_categories = 10'000'000;
  if (code < most_categories) return;
  throw Error(ExitCode::bad_data, source.place(), ": column ", column.name, ": has more than ",
              with_commas(most_categories), " different values; take it for numbers, or leave it out");
}

/// Rounded to two digits, with a blank as 0.
std::uint64_t coarse_bits(double value) {
  constexpr unsigned dropped = 18;
  return std::isnan(value)
             ? 0
             : (std::bit_cast<std::uint32_t>(static_cast<float>(value) + 0.0F) + (1U << (dropped - 1))) >> dropped;
}

/// Without case, spaces and punctuation.
std::uint64_t hash_of_letters(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; });
  return xxh3_bits(lower(text));
}

/// Rounded to float32, so that a file which is saved again with other last digits has the same samples.
std::uint64_t rounded_bits(double value) {
  return std::isnan(value) ? 1 : std::bit_cast<std::uint32_t>(static_cast<float>(value) + 0.0F);
}

}  // namespace

std::int32_t Vocabulary::code_of(std::string key) {
  const auto [entry, is_new] = codes.try_emplace(std::move(key), keys.size());
  if (is_new) {
    keys.push_back(entry->first);
    hashes.push_back(xxh3_bits(entry->first));
  }
  return entry->second;
}

TableRows::TableRows(TablePlan plan)
    : plan_(std::move(plan)),
      vocabularies_(plan_.inputs.size()),
      values_(plan_.inputs.size()),
      key_order_(plan_.inputs.size()) {
  std::iota(key_order_.begin(), key_order_.end(), 0);
  std::ranges::sort(key_order_, {}, [&](std::size_t input) { return std::string_view(plan_.inputs[input].name); });
}

void TableRows::read(RowSource& source, std::int64_t most, std::vector<std::string>* ids) {
  while (size_ < most && source.next()) {
    if (!is_kept(source)) continue;
    add_row(source);
    if (ids != nullptr && plan_.id) ids->push_back(source.cells()[*plan_.id].str());
  }
}

void TableRows::report_rows(const fs::path& file) const {
  for (const auto& [dropped, cause] : {std::pair(without_target_, "a blank target"), {with_blanks_, "blank inputs"}}) {
    if (dropped.count > 0) {
      log::warning(dropped.first_place, ": leaving out ", counted(dropped.count, "row"), " with ", cause,
                   ", starting here");
    }
  }
  report_lone_classes();
  const auto merged = std::ranges::find_if(classes_, [](const Class& one) { return one.spellings.size() > 1; });
  if (merged != classes_.end()) {
    log::warning(file, ": spellings like ", in_quotes(merged->spellings.begin()->first), " and ",
                 in_quotes(merged->spellings.rbegin()->first), " are taken for one class");
  }
  if (size_ == 0) {
    throw Error(ExitCode::bad_data, file,
                ": every row has a blank; set blanks: fill, or ignore the columns that have them");
  }
}

/// Among well-filled classes, one with a single row is most likely a typing error or a row of totals.
void TableRows::report_lone_classes() const {
  const auto is_lone = [](const Class& one) { return one.spellings.size() == 1 && one.spellings.begin()->second == 1; };
  if (size_ < 10 * std::ssize(classes_) || std::ranges::count_if(classes_, is_lone) > 3) return;
  for (const Class& one : classes_) {
    if (is_lone(one)) {
      log::warning(one.first_place, ": no other row has the class ", in_quotes(one.spellings.begin()->first));
    }
  }
}

bool TableRows::is_blank(const TableCell& cell, const TableColumn& column) const {
  return plan_.rules.is_blank(cell) || (column.type != ColumnType::category && CellRules::is_placeholder(cell));
}

bool TableRows::is_kept(const RowSource& source) {
  const auto has_blank = [&](const TableColumn& column) { return is_blank(source.cells()[column.index], column); };
  const auto drop = [&](const TableColumn& column, RowTally& dropped) {
    if (plan_.blanks == Blanks::error) {
      throw Error(ExitCode::bad_data, source.place(), ": column ", column.name,
                  ": is blank; fill it in, or set blanks to fill or drop");
    }
    dropped.add(source);
    return false;
  };
  if (plan_.target && has_blank(*plan_.target)) return drop(*plan_.target, without_target_);
  if (plan_.blanks == Blanks::fill) return true;
  const std::vector<TableColumn>& columns = plan_.texts.empty() ? plan_.inputs : plan_.texts;
  const auto blank = std::ranges::find_if(columns, has_blank);
  return blank == columns.end() || drop(*blank, with_blanks_);
}

void TableRows::add_row(const RowSource& source) {
  const std::size_t width = plan_.inputs.size();
  if (size_ % chunk_rows == 0) chunks_.emplace_back().reserve(chunk_rows * width);
  std::vector<float>& chunk = chunks_.back();
  for (std::size_t input = 0; input < width; ++input) {
    const TableColumn& column = plan_.inputs[input];
    const TableCell& cell = source.cells()[column.index];
    if (column.type == ColumnType::category) {
      const std::int32_t code =
          vocabularies_[input].code_of(plan_.rules.is_blank(cell) ? "" : CellRules::category(cell));
      require_few_categories(code, source, column);
      values_[input] = code;
    } else {
      values_[input] = value_of(source, column);
    }
    chunk.push_back(static_cast<float>(values_[input] - column.origin));
  }
  for (const TableColumn& column : plan_.texts) texts_.push_back(source.cells()[column.index].str());
  if (plan_.target) {
    targets_.push_back(plan_.target->type == ColumnType::category ? class_of(source) : value_of(source, *plan_.target));
    add_key(source);
  }
  ++size_;
}

/// A key's parts are every other column, so one of them outlasts a correction of a cell or of a whole column.
void TableRows::add_key(const RowSource& source) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  constexpr std::size_t text_end_size = 32;
  std::array<std::uint64_t, 2> halves = {1, 2};
  constexpr std::size_t coarse_columns = 8;  // With more, rounding would change nearly every row's.
  std::uint64_t coarse = 3;
  std::uint64_t digits = 0;
  for (std::size_t place = 0; place < key_order_.size(); ++place) {
    const std::size_t input = key_order_[place];
    const double value = values_[input];
    const std::vector<std::uint64_t>& categories = vocabularies_[input].hashes;
    const std::uint64_t bits = categories.empty() ? rounded_bits(value) : categories[static_cast<std::size_t>(value)];
    if (categories.empty()) digits = (std::rotl(digits, 29) ^ std::bit_cast<std::uint64_t>(value)) * odd;
    if (place < coarse_columns) {
      coarse = (std::rotl(coarse, 29) ^ (categories.empty() ? coarse_bits(value) : bits)) * odd;
    }
    // The two take turns.
    halves = {halves[1], (std::rotl(halves[0], 29) ^ bits) * odd};
  }
  if (plan_.texts.empty()) {
    keys_.push_back(key_of_halves(hash_with(halves[0], 0), hash_with(halves[1], 0)));
  } else {
    const std::string text = join(texts(size_), "\xff");
    keys_.push_back(key_by_ends(text, text_end_size));
    coarse = hash_of_letters(text);
  }
  keys_.back().parts[SampleKey::coarse_part] = static_cast<std::uint32_t>(hash_with(coarse, 0));
  if (plan_.group) {
    const TableCell& cell = source.cells()[*plan_.group];
    groups_.push_back(plan_.rules.is_blank(cell) ? 0 : xxh3_bits(CellRules::category(cell)));
    digits = hash_with(digits, groups_.back());
  }
  if (plan_.time) {
    times_.push_back(value_of(source, *plan_.time));
    if (std::isnan(times_.back())) {
      throw Error(ExitCode::bad_data, source.place(), ": column ", plan_.time->name,
                  ": is blank, so val_time cannot place the row; fill it in, or remove the row");
    }
    digits = hash_with(digits, std::bit_cast<std::uint64_t>(times_.back()));
  }
  content_hash_ = hash_with(content_hash_, digits);
}

DataIdentity TableRows::identify() const {
  constexpr std::size_t longest_stock_phrase = 24;
  DataIdentity identity{.keys = keys_, .groups = groups_, .times = times_};
  const bool has_classes = plan_.target.value().type == ColumnType::category;
  std::uint64_t subject = 0;
  identity.targets.reserve(targets_.size());
  for (const double target : targets_) {
    const std::uint64_t exact =
        has_classes ? class_keys_.hashes[static_cast<std::size_t>(target)] : std::bit_cast<std::uint64_t>(target);
    identity.targets.push_back(has_classes ? exact : rounded_bits(target));
    subject = hash_with(subject, exact);
  }
  identity.subject = hex(subject);
  identity.fingerprint = hex(hash_with(hash_with(hash_of_samples(identity), content_hash_), subject));

  if (!plan_.texts.empty()) {
    mark_repeats_common(identity, [&](std::size_t index) {
      return join(texts(static_cast<std::int64_t>(index)), "").size() <= longest_stock_phrase;
    });
    return identity;
  }
  const std::size_t width = plan_.inputs.size();
  RowRarity rarity(size_, width);
  for (std::int64_t index = 0; index < size_; index += rarity.stride()) rarity.observe({row(index), width});
  identity.is_common.reserve(keys_.size());
  for (std::int64_t index = 0; index < size_; ++index) {
    identity.is_common.push_back(rarity.is_common({row(index), width}));
  }
  return identity;
}

double TableRows::value_of(const RowSource& source, const TableColumn& column) const {
  const TableCell& cell = source.cells()[column.index];
  if (plan_.rules.is_blank(cell)) return std::nan("");
  const bool is_date = column.type == ColumnType::date;
  const double value = is_date ? read_date(cell.text, column.date_order).value_or(std::nan(""))
                               : CellRules::number(cell).value(column.prefers_comma);
  if (std::abs(value) < 1e37 || CellRules::is_placeholder(cell)) return value;
  const std::string_view kind = is_date ? "a date like 2024-01-31" : "a number";
  throw Error(ExitCode::bad_data, source.place(), ": column ", column.name, ": ", in_quotes(cell.str()),
              std::isnan(value) ? cat(" is not ", kind) : " is too large",
              "; correct it, leave it blank, or add it to `missing`");
}

std::int32_t TableRows::class_of(const RowSource& source) {
  const TableCell& cell = source.cells()[plan_.target->index];
  const std::int32_t code = class_keys_.code_of(CellRules::category(cell));
  require_few_categories(code, source, *plan_.target);
  if (code == std::ssize(classes_)) classes_.push_back({source.place()});
  ++classes_[static_cast<std::size_t>(code)].spellings[cell.str()];
  return code;
}

}  // namespace trainctl
