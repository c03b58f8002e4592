#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>

#include "base/encoding.h"
#include "base/error.h"
#include "io/tabular/prediction_writer.h"

namespace trainctl {
namespace {

void require_written(const arrow::Status& status) {
  if (status.ok()) return;
  throw Error(ExitCode::environment, "cannot write Parquet (", status.message(), "); try another format");
}

template <class T>
T value_written(arrow::Result<T> result) {
  require_written(result.status());
  return std::move(result).ValueUnsafe();
}

/// It only collects the bytes, so that no exception of the sink has to pass through Arrow.
struct CollectingStream final : arrow::io::OutputStream {
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<std::int64_t> Tell() const override { return position; }
  arrow::Status Write(const void* data, std::int64_t size) override {
    pending.append(static_cast<const char*>(data), static_cast<std::size_t>(size));
    position += size;
    return arrow::Status::OK();
  }

  std::string pending;
  std::int64_t position = 0;
};

using ArrayPtr = std::shared_ptr<arrow::Array>;

template <class Builder, class Value>
ArrayPtr number_array(const std::vector<Value>& values) {
  Builder builder(arrow::system_memory_pool());
  require_written(builder.AppendValues(values));
  return value_written(builder.Finish());
}

struct ToArray {
  ArrayPtr operator()(const PredictedColumn::Numbers& own) const { return number_array<arrow::DoubleBuilder>(own); }
  ArrayPtr operator()(const PredictedColumn::Integers& own) const { return number_array<arrow::Int64Builder>(own); }
  ArrayPtr operator()(const PredictedColumn::Texts& own) const {
    return (*this)(PredictedColumn::Labels(own.begin(), own.end()));
  }

  ArrayPtr operator()(const PredictedColumn::Labels& own) const {
    arrow::StringBuilder builder(arrow::system_memory_pool());
    for (const auto& label : own) require_written(label ? builder.Append(valid_utf8(*label)) : builder.AppendNull());
    return value_written(builder.Finish());
  }

  ArrayPtr operator()(const PredictedColumn::Lists& own) const {
    std::vector<std::int32_t> offsets = {0};
    PredictedColumn::Texts labels;
    for (const std::vector<std::string>& list : own) {
      labels.insert(labels.end(), list.begin(), list.end());
      offsets.push_back(static_cast<std::int32_t>(labels.size()));
    }
    return value_written(arrow::ListArray::FromArrays(*number_array<arrow::Int32Builder>(offsets), *(*this)(labels)));
  }

  ArrayPtr operator()(const PredictedColumn::Vectors& own) const {
    const ArrayPtr values = number_array<arrow::FloatBuilder>(own.values);
    return value_written(arrow::FixedSizeListArray::FromArrays(values, static_cast<std::int32_t>(own.width)));
  }

  ArrayPtr operator()(const PredictedColumn::Items& /*own*/) const { throw std::logic_error("items are rows here"); }
};

class ParquetWriter final : public PredictionWriter {
 public:
  explicit ParquetWriter(ByteSink& sink) : sink_(sink) {}

  void write(const PredictedColumns& nested) override {
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (const PredictedColumn& column : with_row_for_each_item(nested, samples_)) {
      arrays.push_back(std::visit(ToArray(), column.entries));
      fields.push_back(arrow::field(valid_utf8(column.name), arrays.back()->type()));
    }
    samples_ += nested[0].size();
    const auto batch = arrow::RecordBatch::Make(arrow::schema(fields), arrays[0]->length(), arrays);
    if (!file_) open(*batch->schema());
    require_written(file_->WriteRecordBatch(*batch));
    sink_.write(std::exchange(stream_->pending, {}));
  }

  void finish() override {
    require_written(file_->Close());
    sink_.write(stream_->pending);
  }

 private:
  void open(const arrow::Schema& schema) {
    constexpr std::int64_t rows_in_memory = 1 << 15;
    const auto properties = parquet::WriterProperties::Builder().max_row_group_length(rows_in_memory)->build();
    // With its schema, Arrow reads vectors back as lists of one length.
    const auto with_schema = parquet::ArrowWriterProperties::Builder().store_schema()->build();
    file_ = value_written(
        parquet::arrow::FileWriter::Open(schema, arrow::system_memory_pool(), stream_, properties, with_schema));
  }

  ByteSink& sink_;
  std::shared_ptr<CollectingStream> stream_ = std::make_shared<CollectingStream>();
  std::unique_ptr<parquet::arrow::FileWriter> file_;
  std::size_t samples_ = 0;
};

}  // namespace

std::unique_ptr<PredictionWriter> parquet_writer(ByteSink& sink) { return std::make_unique<ParquetWriter>(sink); }

}  // namespace trainctl
