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

/// One column's name, or a list of them.
struct ColumnNames {
  std::vector<std::string> names;
};

template <>
struct Codec<ColumnNames> {
  static ValueType type() { return Codec<std::vector<std::string>>::type(); }
  static ColumnNames read(const Node& node) {
    ColumnNames columns{Codec<std::vector<std::string>>::read(node)};
    if (columns.names.empty()) throw BadValue("names no column; write one");
    return columns;
  }
  static Node write(const ColumnNames& columns) {
    return columns.names.size() == 1 ? Node::string(columns.names[0])
                                     : Codec<std::vector<std::string>>::write(columns.names);
  }
};

/// One for all numeric targets, or a mapping from their columns.
struct TargetTransforms {
  Node written;

  TargetTransform of(const std::string& column) const;
};

template <>
struct Codec<TargetTransforms> {
  static ValueType type() { return {.scalar = ValueType::Scalar::any, .is_optional = true}; }
  static TargetTransforms read(const Node& node);
  static Node write(const TargetTransforms& transforms) { return transforms.written; }
};

class RowSource;
struct TableFormat;

struct TableData final : OwnData {
  static constexpr std::string_view key = "table";
  static constexpr std::string_view summary = "Your own table: CSV, TSV, JSON Lines, Parquet or xlsx, gzipped or not.";

  std::optional<ColumnNames> target;
  std::optional<Task> task;
  TargetTransforms target_transform;
  std::optional<std::string> weight;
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
  std::optional<std::filesystem::path> corpus;

  static std::vector<std::string> usual_missing() { return {"NA", "N/A", "#N/A", "NaN", "null", "?"}; }

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  void check_for_training(Checker& check, const std::string& place) const override;
  bool names_several_targets() const override { return target && target->names.size() > 1; }
  DatasetPtr open(const Opening& opening) const override;

  /// These settings, with the targets of the objective's heads among `target`.
  TableData for_heads(const ModelNeeds& needs) const;

  /// Those that `target` names, or else those that the model was trained on.
  std::vector<std::string> target_columns(const DataInfo* fitted) const;
  /// Whether `types` names this column.
  bool has_type_for(const std::string& column) const;

  /// A file's format as these keys say, with the columns that they or `fitted` name.
  TableFormat format_for(const DataInfo* fitted) const;
  std::unique_ptr<RowSource> open_file(const std::filesystem::path& file, const DataInfo* fitted) const;
};

}  // namespace trainctl
