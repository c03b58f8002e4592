#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/encoding.h"
#include "base/json_text.h"
#include "io/files/gzip.h"
#include "io/files/size_limit.h"
#include "io/tabular/arrow_cells.h"
#include "io/tabular/row_source.h"

namespace trainctl {

namespace {

nlohmann::json schema_note(const arrow::Schema& schema, const char* key) {
  return nlohmann::json::parse(schema.metadata() ? schema.metadata()->Get(key).ValueOr("") : "", nullptr, false);
}

/// Parquet keeps no sign of categories that are numbers, but pandas and `datasets` note it in the schema.
std::set<std::string> categorical_fields(const arrow::Schema& schema) {
  std::set<std::string> names;
  try {
    if (const nlohmann::json pandas = schema_note(schema, "pandas"); pandas.is_object()) {
      for (const nlohmann::json& column : pandas.at("columns")) {
        if (column.at("pandas_type") == "categorical") names.insert(column.at("field_name").get<std::string>());
      }
    }
    if (const nlohmann::json datasets = schema_note(schema, "huggingface"); datasets.is_object()) {
      for (const auto& [name, feature] : datasets.at("info").at("features").items()) {
        if (feature.is_object() && feature.value("_type", "") == "ClassLabel") names.insert(name);
      }
    }
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): such notes are optional.
  }
  return names;
}

/// Nested values become columns with dotted names, as in JSON.
class ParquetRows final : public RowSource {
 public:
  ParquetRows(const fs::path& path, const TableFormat& format)
      : RowSource(path), values_(format.is_for_format_1), keeps_nested_(format.keeps_nested) {
    guarded([&] {
      parquet::ReaderProperties streamed(arrow::system_memory_pool());
      streamed.enable_buffered_stream();
      streamed.set_page_checksum_verification(true);
      parquet::ArrowReaderProperties in_small_batches;
      in_small_batches.set_batch_size(2048);
      in_small_batches.set_pre_buffer(false);
      parquet::arrow::FileReaderBuilder builder;
      check(builder.Open(contents(), streamed));
      check(builder.memory_pool(arrow::system_memory_pool())->properties(in_small_batches)->Build(&file_));
    });
    rewind();
    categorical_ = categorical_fields(*batches_->schema());
    find_columns();
  }

  void rewind() override {
    guarded([&] { batches_ = checked(file_->GetRecordBatchReader()); });
    row_ = row_in_batch_ = batch_size_ = 0;
  }

  bool next() override {
    if (!advance()) return false;
    for (Field& field : fields_) {
      if (field.dense != nullptr && !std::isnan(field.dense[row_in_batch_])) {
        cells_[field.first_column].number = field.dense[row_in_batch_];
      } else if (keeps_nested_ && values_.is_nested(*field.array->type())) {
        in_column(field, [&] { cells_[field.first_column] = values_.nested_cell(*field.array, row_in_batch_); });
      } else if (field.is_nested) {
        std::fill_n(cells_.begin() + static_cast<std::ptrdiff_t>(field.first_column), field.parts.size(), TableCell{});
        read(field, [&](const TableCell& cell) { cells_[field.first_column + field.parts.at(name_)] = trimmed(cell); });
      } else {
        in_column(field, [&] { cells_[field.first_column] = trimmed(values_.cell_of(*field.array, row_in_batch_)); });
      }
    }
    return true;
  }

  RowPosition position() const override { return {.number = row_, .is_line = false}; }

  bool is_categorical(std::size_t column) const override { return categorical_.contains(columns()[column]); }

  std::vector<std::string> names_of_items(std::size_t column) const override {
    const nlohmann::json datasets = schema_note(*batches_->schema(), "huggingface");
    const nlohmann::json& feature = member(member(member(datasets, "info"), "features"), columns()[column]);
    const nlohmann::json& names = member(member(feature, "feature"), "names");
    const bool has_names = names.is_array() && std::ranges::all_of(names, &nlohmann::json::is_string);
    return has_names ? names.get<std::vector<std::string>>() : std::vector<std::string>();
  }

  bool omits_if_blank(const std::string& name) const override {
    return std::ranges::any_of(
        fields_, [&](const Field& field) { return field.is_nested && name.starts_with(field.name + '.'); });
  }

 private:
  struct Field {
    std::string name;
    bool is_nested = false;
    std::size_t first_column = 0;
    std::unordered_map<std::string, std::size_t> parts;  ///< Of a nested one, each with its place after the first.

    std::shared_ptr<arrow::Array> array;
    const double* dense = nullptr;  ///< For a column of doubles without nulls, the usual kind.
  };

  /// Any row may have a longer list, so a file with nested fields is read once for their names.
  void find_columns() {
    for (const auto& field : batches_->schema()->fields()) {
      fields_.push_back({.name = field->name(), .is_nested = !keeps_nested_ && values_.is_nested(*field->type())});
    }
    for (const bool has_nested = std::ranges::any_of(fields_, &Field::is_nested); has_nested && advance();) {
      for (Field& field : fields_) {
        if (!field.is_nested) continue;
        read(field, [&](const TableCell& /*cell*/) { field.parts.try_emplace(name_, field.parts.size()); });
        require_column_count(field.parts.size(), path());
      }
    }
    std::vector<std::string> names;
    for (Field& field : fields_) {
      field.first_column = names.size();
      names.resize(names.size() + (field.is_nested ? field.parts.size() : 1), field.name);
      for (const auto& [part, offset] : field.parts) names[field.first_column + offset] = part;
    }
    name_columns(names);
    rewind();
  }

  bool advance() {
    values_.clear();
    for (++row_in_batch_; row_in_batch_ >= batch_size_; row_in_batch_ = 0) {
      std::shared_ptr<arrow::RecordBatch> batch;
      guarded([&] { check(batches_->ReadNext(&batch)); });
      if (!batch) return false;
      check(batch->ValidateFull());
      for (int index = 0; Field& field : fields_) {
        field.array = batch->column(index++);
        const bool is_dense = field.array->type_id() == arrow::Type::DOUBLE && field.array->null_count() == 0;
        field.dense = is_dense ? field.array->data()->GetValues<double>(1) : nullptr;
      }
      batch_size_ = batch->num_rows();
    }
    ++row_;
    return true;
  }

  void read(const Field& field, const std::function<void(const TableCell&)>& take) {
    name_ = field.name;
    in_column(field, [&] { values_.flatten(*field.array, row_in_batch_, name_, take); });
  }

  void in_column(const Field& field, const auto& action) const {
    try {
      action();
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, place(), ": column ", field.name, ": ", error.what());
    }
  }

  TableCell trimmed(TableCell cell) const {
    cell.text = text_cell(cell.text).text;
    return cell;
  }

  std::shared_ptr<arrow::io::RandomAccessFile> contents() const {
    if (File::to_read(path(), ExitCode::bad_data).take(4) == "PAR1") {
      return checked(arrow::io::ReadableFile::Open(path(), arrow::system_memory_pool()));
    }
    constexpr SizeLimit gzipped_file{"gzipped Parquet, unpacked,", 2048, "unpack it first"};
    GzipSource source(path());
    return std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(gzipped_file.take(source, path())));
  }

  void check(const arrow::Status& status) const {
    if (!status.ok()) fail(status.message());
  }

  template <class T>
  T checked(arrow::Result<T> result) const {
    check(result.status());
    return std::move(result).ValueUnsafe();
  }

  void guarded(const std::function<void()>& action) const {
    try {
      action();
    } catch (const parquet::ParquetException& error) {
      fail(error.what());
    }
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw Error(ExitCode::bad_data, path(), ": cannot be read as Parquet (", valid_utf8(trim(cause)),
                "); write or copy it again");
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::vector<Field> fields_;
  std::set<std::string> categorical_;
  ArrowCells values_;
  bool keeps_nested_;
  std::string name_;
  std::int64_t batch_size_ = 0;
  std::int64_t row_in_batch_ = 0;
  std::int64_t row_ = 0;
};

}  // namespace

std::unique_ptr<RowSource> open_parquet_rows(const fs::path& path, const TableFormat& format) {
  return std::make_unique<ParquetRows>(path, format);
}

}  // namespace trainctl
