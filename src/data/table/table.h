#pragma once

#include "core/table_info.h"
#include "data/dataset_hparams.h"
#include "data/task.h"
#include "io/tabular/dates.h"

namespace trainctl {

enum class Blanks : std::uint8_t { fill, drop, error };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<Blanks> = {"fill", "drop", "error"};

enum class DecimalMark : std::uint8_t { point, comma };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<DecimalMark> = {"point", "comma"};

template <>
inline constexpr std::array<std::string_view, 2> enum_names<DateOrder> = {"day_first", "month_first"};

class RowSource;
struct TableFormat;

struct TableData final : OwnData {
  static constexpr std::string_view key = "table";
  static constexpr std::string_view summary = "Your own table: CSV, TSV, JSON Lines, Parquet or xlsx, gzipped or not.";

  std::optional<std::string> target;
  std::optional<Task> task;
  Node types = Node::of(Node::Kind::mapping);
  std::optional<std::string> id;
  Blanks blanks = Blanks::fill;
  std::vector<std::string> missing = usual_missing();
  std::optional<std::int64_t> max_categories;
  std::optional<bool> case_sensitive;
  bool calendar = true;
  bool drop_totals = true;
  bool pad_rows = false;
  std::optional<std::string> sheet;
  std::optional<DecimalMark> decimal;
  std::optional<DateOrder> date_order;
  std::optional<std::string> delimiter;
  std::optional<bool> header;
  std::vector<std::string> columns;
  std::optional<std::string> encoding;
  std::vector<std::string> text;
  std::optional<std::filesystem::path> tokenizer;
  std::optional<std::int64_t> seq_len;

  static std::vector<std::string> usual_missing() { return {"NA", "N/A", "#N/A", "NaN", "null", "?"}; }

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  void check_for_training(Checker& check, const std::string& place) const override;
  DatasetPtr open(const Opening& opening) const override;

  /// Whether `types` names this column.
  bool has_type_for(const std::string& column) const;

  /// A file's format as these keys say, with the columns that they or `fitted` name.
  TableFormat format_for(const DataInfo* fitted) const;
  std::unique_ptr<RowSource> open_file(const std::filesystem::path& file, const DataInfo* fitted) const;
};

}  // namespace trainctl
