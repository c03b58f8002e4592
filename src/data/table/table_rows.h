#pragma once

#include <limits>
#include <map>
#include <unordered_map>

#include "data/table/row_keys.h"

namespace trainctl {

/// A column's categories, numbered as they come. The empty one stands for a blank.
struct Vocabulary {
  std::vector<std::string> keys;
  std::unordered_map<std::string, std::int32_t> codes;
  std::vector<std::uint64_t> hashes;  ///< Of the keys, which unlike the codes do not depend on the rows' order.

  std::int32_t code_of(std::string key);
};

/// Rows in memory before preprocessing, a float for each cell: a number less its origin, or a category's code.
class TableRows {
 public:
  explicit TableRows(TablePlan plan);

  /// Adds up to `most` rows. With `ids`, it also lists their cells in the id column.
  void read(RowSource& source, std::int64_t most = std::numeric_limits<std::int64_t>::max(),
            std::vector<std::string>* ids = nullptr);

  /// Says which rows were left out or look out of place. Throws if none is left.
  void report_rows(const fs::path& file) const;

  /// Not for predictions.
  DataIdentity identify() const;

  /// The file's name and the row's place in it. Not for predictions.
  std::string origin(std::int64_t index) const;

  const TablePlan& plan() const { return plan_; }
  std::int64_t size() const { return size_; }
  const Vocabulary& vocabulary(std::size_t input) const { return vocabularies_[input]; }

  /// NaN for a blank number.
  const float* row(std::int64_t index) const {
    return chunks_[static_cast<std::size_t>(index / chunk_rows)].data() +
           (index % chunk_rows * std::ssize(plan_.inputs));
  }

  std::span<const std::string> texts(std::int64_t index) const {
    return std::span(texts_).subspan(static_cast<std::size_t>(index) * plan_.texts.size(), plan_.texts.size());
  }
  /// A value, or a code in `classes`. `part` is the target's place in the plan.
  double target(std::int64_t index, std::size_t part = 0) const {
    return targets_[part].values[static_cast<std::size_t>(index)];
  }
  /// Empty without a column of them.
  const std::vector<float>& weights() const { return weights_; }

  struct Class {
    std::string first_place;
    std::map<std::string, std::int64_t, std::less<>> spellings;
  };
  const Vocabulary& class_keys(std::size_t part = 0) const { return targets_[part].class_keys; }
  const std::vector<Class>& classes(std::size_t part = 0) const { return targets_[part].classes; }

 private:
  static constexpr std::int64_t chunk_rows = 1024;

  struct Target {
    std::vector<double> values;
    Vocabulary class_keys;
    std::vector<Class> classes;
    std::optional<std::string> key;  ///< The current row's, from a reader.
  };

  void report_classes(const std::vector<Class>& classes, const fs::path& file) const;
  void report_lone_classes(const std::vector<Class>& classes) const;
  bool is_blank(const TableCell& cell, const TableColumn& column) const;
  bool is_kept(const RowSource& source);
  void require_whole(const RowSource& source) const;
  std::string category_of(const RowSource& source, const TableColumn& column) const;
  void add_row(const RowSource& source);
  void add_key(const RowSource& source);
  std::int32_t class_of(const RowSource& source, std::size_t part);
  double number_of(const RowSource& source, const TableColumn& target) const;
  float weight_of(const RowSource& source) const;

  TablePlan plan_;
  std::vector<Vocabulary> vocabularies_;
  std::vector<std::vector<float>> chunks_;
  std::vector<std::string> texts_;
  std::vector<Target> targets_;  ///< There is an empty one if the plan has none.
  std::vector<float> weights_;
  std::int64_t size_ = 0;
  std::int64_t rows_read_ = 0;
  fs::path file_name_;
  std::vector<std::int64_t> position_numbers_;
  bool has_lines_ = true;
  RowCounts without_target_;
  RowCounts with_blanks_;

  std::vector<RowKeys::Value> values_;  ///< The current row's inputs.
  RowKeys key_maker_;
  std::vector<SampleKey> keys_;
  std::vector<std::uint64_t> groups_;
  std::vector<double> times_;
  std::uint64_t content_hash_ = 0;  ///< Of what the keys leave out.
};

}  // namespace trainctl
