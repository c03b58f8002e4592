#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/encoding.h"
#include "io/gzip.h"
#include "io/size_limit.h"
#include "io/tabular/dates.h"
#include "io/tabular/row_source.h"

namespace trainctl {

namespace {

double days_in(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DATE32) return 1;
  if (type.id() == arrow::Type::DATE64) return 1 / 86'400e3;
  return 1 / (86'400 * std::pow(1000.0, static_cast<int>(static_cast<const arrow::TimestampType&>(type).unit())));
}

template <class Stored>
Stored stored_at(const arrow::Array& array, std::int64_t row) {
  return array.data()->GetValues<Stored>(1)[row];
}

class ParquetRows final : public RowSource {
 public:
  explicit ParquetRows(const fs::path& path) : RowSource(path) {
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
    name_columns(batches_->schema()->field_names());
  }

  void rewind() override {
    guarded([&] { batches_ = checked(file_->GetRecordBatchReader()); });
    arrays_.clear();
    row_ = row_in_batch_ = batch_size_ = 0;
  }

  bool next() override {
    while (row_in_batch_ == batch_size_) {
      std::shared_ptr<arrow::RecordBatch> batch;
      guarded([&] { check(batches_->ReadNext(&batch)); });
      if (!batch) return false;
      check(batch->ValidateFull());
      arrays_ = batch->columns();
      dense_.resize(arrays_.size());
      std::ranges::transform(arrays_, dense_.begin(), [](const auto& array) {
        const bool is_dense = array->type_id() == arrow::Type::DOUBLE && array->null_count() == 0;
        return is_dense ? array->data()->template GetValues<double>(1) : nullptr;
      });
      batch_size_ = batch->num_rows();
      row_in_batch_ = 0;
    }
    texts_.clear();
    for (std::size_t column = 0; column < arrays_.size(); ++column) {
      const double* values = dense_[column];
      if (values != nullptr && std::isfinite(values[row_in_batch_])) {
        cells_[column].text = {};
        cells_[column].number = values[row_in_batch_];
      } else {
        cells_[column] = cell_of(*arrays_[column], row_in_batch_);
      }
    }
    ++row_in_batch_;
    ++row_;
    return true;
  }

  std::string place() const override { return cat(path(), ": row ", row_); }

 private:
  std::shared_ptr<arrow::io::RandomAccessFile> contents() const {
    if (File::to_read(path(), ExitCode::bad_data).take(4) == "PAR1") {
      return checked(arrow::io::ReadableFile::Open(path(), arrow::system_memory_pool()));
    }
    constexpr SizeLimit gzipped_file{"gzipped Parquet, unpacked,", 2048, "unpack it first"};
    GzipSource source(path());
    return std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(gzipped_file.take(source, path())));
  }

  TableCell cell_of(const arrow::Array& array, std::int64_t row) {
    using Type = arrow::Type;
    if (array.IsNull(row)) return {};
    switch (array.type_id()) {
      case Type::DOUBLE: return real(stored_at<double>(array, row));
      case Type::FLOAT: return real(stored_at<float>(array, row));
      case Type::INT8: return real(stored_at<std::int8_t>(array, row));
      case Type::UINT8: return real(stored_at<std::uint8_t>(array, row));
      case Type::INT16: return real(stored_at<std::int16_t>(array, row));
      case Type::INT32: return real(stored_at<std::int32_t>(array, row));
      case Type::INT64: return integer(stored_at<std::int64_t>(array, row));
      case Type::BOOL: return {static_cast<const arrow::BooleanArray&>(array).Value(row) ? "true" : "false"};
      case Type::STRING: return text_cell(static_cast<const arrow::StringArray&>(array).GetView(row));
      case Type::LARGE_STRING: return text_cell(static_cast<const arrow::LargeStringArray&>(array).GetView(row));
      case Type::BINARY: return text(decode_text(static_cast<const arrow::BinaryArray&>(array).GetView(row)));
      case Type::DATE32: return text(date_text(stored_at<std::int32_t>(array, row)));
      case Type::DATE64:
      case Type::TIMESTAMP:
        return text(date_text(static_cast<double>(stored_at<std::int64_t>(array, row)) * days_in(*array.type())));
      case Type::DICTIONARY: {
        const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
        return cell_of(*coded.dictionary(), coded.GetValueIndex(row));
      }
      default: return text(checked(array.GetScalar(row))->ToString());
    }
  }

  TableCell real(double value) {
    if (std::isfinite(value)) return {.number = value};
    return std::isnan(value) ? TableCell{} : text(cat(value));
  }

  /// A double cannot hold all the digits of a long id.
  TableCell integer(std::int64_t value) {
    const auto number = static_cast<double>(value);
    return {std::abs(number) < 1e15 ? "" : text(cat(value)).text, number};
  }

  TableCell text(std::string value) { return {trim(texts_.emplace_back(std::move(value)))}; }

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
    throw Error(ExitCode::bad_data, path(), ": cannot be read as Parquet (", decode_text(trim(cause)),
                "); write or copy it again");
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  arrow::ArrayVector arrays_;
  std::vector<const double*> dense_;  ///< For columns of doubles without nulls, the usual kind.
  std::deque<std::string> texts_;
  std::int64_t batch_size_ = 0;
  std::int64_t row_in_batch_ = 0;
  std::int64_t row_ = 0;
};

}  // namespace

std::unique_ptr<RowSource> open_parquet_rows(const fs::path& path) { return std::make_unique<ParquetRows>(path); }

}  // namespace trainctl
