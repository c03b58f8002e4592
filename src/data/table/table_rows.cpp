#include "data/table/table_rows.h"

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "data/split/row_rarity.h"
#include "data/split/text_keys.h"
#include "data/table/cell_reading.h"
#include "data/table/fitted_inputs.h"
#include "data/target_reader.h"

namespace trainctl {

namespace {

/// A code is stored as a float, which counts exactly only up to 2^24.
void require_few_categories(std::int32_t code, const RowSource& source, const TableColumn& column) {
  constexpr std::int32_t most_categories = 10'000'000;
  if (code < most_categories) return;
  throw Error(ExitCode::bad_data, source.place(), ": column ", column.name, ": has more than ",
              with_commas(most_categories), " different values; take it for numbers, or leave it out");
}

/// As labels, 3.1 and 3.10 may well be two. 1 and 1.0 are only what two programs write.
void refuse_merged_numbers(const std::vector<TableRows::Class>& classes) {
  for (const TableRows::Class& one : classes) {
    std::vector<std::string> decimals;
    for (const auto& [text, count] : one.spellings) {
      if (count >= 3 && text.find('.') != std::string::npos && read_number(text).is_number()) decimals.push_back(text);
    }
    if (decimals.size() < 2) continue;
    throw BadKey("case_sensitive", "missing; the target has both ", in_quotes(decimals[0]), " and ",
                 in_quotes(decimals[1]), ", so set it to true for two classes, or to false for one");
  }
}

/// Whether a row is too short to be left out for its blank target. A note below the table is not, and nor is a row that
/// lacks only its last cell.
bool is_cut(const RowSource& source, const TablePlan& plan) {
  constexpr std::size_t most_cells_of_a_note = 2;
  const std::size_t written = source.cells_written();
  return written > most_cells_of_a_note && written + 1 < plan.columns.size();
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
      targets_(std::max<std::size_t>(plan_.targets.size(), 1)),
      values_(plan_.inputs.size()),
      key_maker_(plan_.inputs) {}

void TableRows::read(RowSource& source, std::int64_t most, std::vector<std::string>* ids) {
  while (size_ < most && source.next()) {
    if (std::ranges::binary_search(plan_.skipped_rows, rows_read_++)) continue;
    if (!plan_.pads_rows && is_cut(source, plan_)) require_whole(source);
    if (!is_kept(source)) continue;
    if (!plan_.pads_rows) {
      require_whole(source);
      require_fitted_keys(source, plan_);
    }
    add_row(source);
    if (!plan_.is_for_prediction) position_numbers_.push_back(source.position().number);
    if (ids != nullptr && plan_.id) ids->push_back(source.cells()[*plan_.id].str());
  }
  file_name_ = source.path().filename();
  has_lines_ = source.position().is_line;
}

std::string TableRows::origin(std::int64_t index) const {
  return RowPosition{position_numbers_.at(static_cast<std::size_t>(index)), has_lines_}.in(file_name_);
}

void TableRows::report_rows(const fs::path& file) const {
  for (const auto& [dropped, cause] : {std::pair(without_target_, "a blank target"), {with_blanks_, "blank inputs"}}) {
    if (dropped.count > 0) {
      log::warning(dropped.first_place, ": leaving out ", counted(dropped.count, "row"), " with ", cause,
                   ", starting here");
    }
  }
  for (std::size_t part = 0; part < plan_.targets.size(); ++part) {
    if (!plan_.targets[part].reader) report_classes(classes(part), file);
  }
  if (rows_read_ == 0) throw Error(ExitCode::bad_data, file, ": has no rows; check how it was written");
  if (size_ == 0) {
    throw Error(ExitCode::bad_data, file,
                ": every row has a blank; set blanks: fill, or ignore the columns that have them");
  }
  if (plan_.weight && std::ranges::max(weights_) == 0) {
    throw Error(ExitCode::bad_data, file, ": column ", plan_.weight->name, ": every weight is 0; name another column");
  }
}

void TableRows::report_classes(const std::vector<Class>& classes, const fs::path& file) const {
  report_lone_classes(classes);
  if (plan_.guesses_spellings) refuse_merged_numbers(classes);
  const auto merged = std::ranges::find_if(classes, [](const Class& one) { return one.spellings.size() > 1; });
  if (merged != classes.end() && plan_.guesses_spellings) {
    log::warning(file, ": spellings like ", in_quotes(merged->spellings.begin()->first), " and ",
                 in_quotes(merged->spellings.rbegin()->first),
                 " are taken for one class; case_sensitive: true keeps them apart");
  }
}

/// Among well-filled classes, one with a single row is most likely a typing error.
void TableRows::report_lone_classes(const std::vector<Class>& classes) const {
  const auto is_lone = [](const Class& one) { return one.spellings.size() == 1 && one.spellings.begin()->second == 1; };
  if (size_ < 10 * std::ssize(classes) || std::ranges::count_if(classes, is_lone) > 3) return;
  for (const Class& one : classes) {
    if (is_lone(one)) {
      log::warning(one.first_place, ": no other row has the class ", in_quotes(one.spellings.begin()->first));
    }
  }
}

bool TableRows::is_blank(const TableCell& cell, const TableColumn& column) const {
  return plan_.rules.is_blank(cell, column.notation) ||
         (column.type != ColumnType::category && CellRules::is_placeholder(cell));
}

bool TableRows::is_kept(const RowSource& source) {
  const auto has_blank = [&](const TableColumn& column) {
    return !column.part && is_blank(column.cell_in(source), column);
  };
  const auto drop = [&](const TableColumn& column, RowCounts& dropped) {
    if (plan_.blanks == Blanks::error) {
      throw Error(ExitCode::bad_data, source.place(), ": column ", column.name,
                  ": is blank; fill it in, or set blanks to fill or drop");
    }
    dropped.add(source);
    return false;
  };
  for (std::size_t part = 0; part < plan_.targets.size(); ++part) {
    const TableColumn& target = plan_.targets[part];
    if (target.reader) targets_[part].key = target.reader->key_of(source);
    if (target.reader ? !targets_[part].key : has_blank(target)) return drop(target, without_target_);
  }
  std::span<const TableColumn> columns = plan_.texts.empty() ? plan_.inputs : plan_.texts;
  if (plan_.blanks == Blanks::fill) columns = columns.first(plan_.required_texts);
  const auto blank = std::ranges::find_if(columns, has_blank);
  return blank == columns.end() || drop(*blank, with_blanks_);
}

/// A short row was cut, or has lost a cell so that the others have moved. `predict` need not have the last columns.
void TableRows::require_whole(const RowSource& source) const {
  const std::size_t written = source.cells_written();
  if (written == plan_.columns.size()) return;
  const auto is_lacking = [&](const TableColumn& column) { return column.index >= written; };
  if (plan_.is_for_prediction && std::ranges::none_of(plan_.inputs, is_lacking) &&
      std::ranges::none_of(plan_.texts, is_lacking)) {
    return;
  }
  throw Error(ExitCode::bad_data, source.place(), ": ends before the column ", plan_.columns[written],
              "; check that the file is whole, or set ", plan_.key("pad_rows"), " if the rest is meant to be blank");
}

std::string TableRows::category_of(const RowSource& source, const TableColumn& column) const {
  if (column.part) return date_part_of(source, column, plan_);
  const TableCell& cell = column.cell_in(source);
  return plan_.rules.is_blank(cell, column.notation) ? "" : CellRules::category(cell, column.notation);
}

void TableRows::add_row(const RowSource& source) {
  const std::size_t width = plan_.inputs.size();
  if (size_ % chunk_rows == 0) chunks_.emplace_back().reserve(chunk_rows * width);
  std::vector<float>& chunk = chunks_.back();
  for (std::size_t input = 0; input < width; ++input) {
    const TableColumn& column = plan_.inputs[input];
    if (column.type == ColumnType::category) {
      const std::int32_t code = vocabularies_[input].code_of(category_of(source, column));
      require_few_categories(code, source, column);
      values_[input].category = vocabularies_[input].hashes[static_cast<std::size_t>(code)];
      chunk.push_back(static_cast<float>(code));
    } else {
      values_[input].number = value_of(source, column, plan_);
      chunk.push_back(static_cast<float>(values_[input].number - column.origin.value_or(0)));
    }
  }
  for (const TableColumn& column : plan_.texts) texts_.push_back(source.text_at(column.index));
  for (std::size_t part = 0; part < plan_.targets.size(); ++part) {
    const TableColumn& target = plan_.targets[part];
    targets_[part].values.push_back(target.type == ColumnType::category ? class_of(source, part)
                                                                        : number_of(source, target));
  }
  if (plan_.weight) weights_.push_back(weight_of(source));
  if (!plan_.is_for_prediction) add_key(source);
  ++size_;
}

void TableRows::add_key(const RowSource& source) {
  std::uint64_t digits = 0;
  keys_.push_back(key_maker_.key_of(values_, texts(size_), digits));
  if (plan_.group) {
    const std::string group = category_of(source, *plan_.group);
    groups_.push_back(group.empty() ? 0 : xxh3_bits(group));
    digits = hash_with(digits, groups_.back());
  }
  if (plan_.time) {
    times_.push_back(value_of(source, *plan_.time, plan_));
    if (std::isnan(times_.back())) {
      throw Error(ExitCode::bad_data, source.place(), ": column ", plan_.time->name,
                  ": is blank, so val_time cannot place the row; fill it in, or remove the row");
    }
    digits = hash_with(digits, std::bit_cast<std::uint64_t>(times_.back()));
  }
  if (plan_.weight) digits = hash_with(digits, rounded_bits(weights_.back()));
  content_hash_ = hash_with(content_hash_, digits);
}

DataIdentity TableRows::identify() const {
  constexpr std::size_t longest_stock_phrase = 24;
  DataIdentity identity{.keys = keys_, .groups = groups_, .times = times_};
  std::uint64_t subject = plan_.targets.empty() ? hash_of_samples(identity) : 0;
  identity.targets.resize(targets_[0].values.size());
  for (std::size_t part = 0; part < plan_.targets.size(); ++part) {
    const bool has_classes = plan_.targets[part].type == ColumnType::category;
    for (std::size_t row = 0; const double target : targets_[part].values) {
      const std::uint64_t exact = has_classes ? class_keys(part).hashes[static_cast<std::size_t>(target)]
                                              : std::bit_cast<std::uint64_t>(target);
      const std::uint64_t own = has_classes ? exact : rounded_bits(target);
      identity.targets[row] = part == 0 ? own : hash_with(identity.targets[row], own);
      subject = hash_with(subject, exact);
      ++row;
    }
  }
  identity.subject = hex(subject);
  identity.fingerprint = hex(hash_with(hash_with(hash_of_samples(identity), content_hash_), subject));

  if (!plan_.texts.empty()) {
    mark_repeats_common(identity, [&](std::size_t index) {
      return join(texts(static_cast<std::int64_t>(index)), "").size() <= longest_stock_phrase;
    });
    return identity;
  }
  const auto is_whole_column = [](const TableColumn& column) { return !column.part; };
  const auto width = static_cast<std::size_t>(std::ranges::count_if(plan_.inputs, is_whole_column));
  RowRarity rarity(size_, width);
  for (std::int64_t index = 0; index < size_; index += rarity.stride()) rarity.observe({row(index), width});
  identity.is_common.reserve(keys_.size());
  for (std::int64_t index = 0; index < size_; ++index) {
    identity.is_common.push_back(rarity.is_common({row(index), width}));
  }
  return identity;
}

std::int32_t TableRows::class_of(const RowSource& source, std::size_t part) {
  const TableColumn& column = plan_.targets[part];
  Target& target = targets_[part];
  const TableCell& cell = source.cells()[column.index];
  const std::int32_t code =
      target.class_keys.code_of(column.reader ? target.key.value() : CellRules::category(cell, column.notation));
  require_few_categories(code, source, column);
  if (code == std::ssize(target.classes)) target.classes.push_back({source.place()});
  if (!column.reader) ++target.classes[static_cast<std::size_t>(code)].spellings[cell.str()];
  return code;
}

double TableRows::number_of(const RowSource& source, const TableColumn& target) const {
  const double value = value_of(source, target, plan_);
  const bool is_log = target.transform == TargetTransform::log;
  if (target.transform == TargetTransform::identity || value > (is_log ? 0 : -1)) return value;
  throw Error(ExitCode::bad_data, source.place(), ": column ", target.name, ": ", value, " has no ",
              is_log ? "log; " : "log1p; ", value == 0 ? "set target_transform: log1p" : "remove target_transform");
}

float TableRows::weight_of(const RowSource& source) const {
  const double weight = value_of(source, plan_.weight.value(), plan_);
  if (weight >= 0) return static_cast<float>(weight);
  throw Error(ExitCode::bad_data, source.place(), ": column ", plan_.weight.value().name, ": the weight is ",
              std::isnan(weight) ? "blank" : "negative", "; write a number of at least 0");
}

}  // namespace trainctl
