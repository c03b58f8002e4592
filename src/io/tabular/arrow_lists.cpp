#include "io/tabular/arrow_lists.h"

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>

#include <algorithm>
#include <deque>

#include "base/encoding.h"
#include "base/mapped_file.h"

namespace trainctl {
namespace {

template <class Stored>
std::vector<std::int64_t> widened(const arrow::Array& values) {
  const auto* first = values.data()->GetValues<Stored>(1);
  return {first, first + values.length()};
}

template <class Action>
bool visit_lists(const arrow::Array& column, const Action& action) {
  switch (column.type_id()) {
    case arrow::Type::LIST: action(static_cast<const arrow::ListArray&>(column)); return true;
    case arrow::Type::LARGE_LIST: action(static_cast<const arrow::LargeListArray&>(column)); return true;
    case arrow::Type::FIXED_SIZE_LIST: action(static_cast<const arrow::FixedSizeListArray&>(column)); return true;
    default: return false;
  }
}

class MappedLists final : public ArrowLists {
 public:
  MappedLists(const std::vector<fs::path>& files, const std::string& column) {
    for (const fs::path& path : files) add(path, column);
  }

  std::int64_t size() const override { return size_; }
  std::int64_t longest() const override { return longest_; }

  std::vector<std::int64_t> list(std::int64_t row, const std::string& column) const override {
    const Part& part = *std::prev(std::ranges::upper_bound(parts_, row, {}, &Part::first_row));
    const std::shared_ptr<arrow::Array> lists = part.batch->GetColumnByName(column);
    if (!lists) return {};
    std::shared_ptr<arrow::Array> values;
    visit_lists(*lists, [&](const auto& typed) {
      const std::int64_t index = row - part.first_row;
      values =
          checked(typed.values()->SliceSafe(typed.value_offset(index), typed.value_length(index)), part.file->path);
    });
    switch (values ? values->type_id() : arrow::Type::NA) {
      case arrow::Type::INT8: return widened<std::int8_t>(*values);
      case arrow::Type::UINT8: return widened<std::uint8_t>(*values);
      case arrow::Type::INT16: return widened<std::int16_t>(*values);
      case arrow::Type::UINT16: return widened<std::uint16_t>(*values);
      case arrow::Type::INT32: return widened<std::int32_t>(*values);
      case arrow::Type::UINT32: return widened<std::uint32_t>(*values);
      case arrow::Type::INT64: return widened<std::int64_t>(*values);
      default:
        throw Error(ExitCode::bad_data, part.file->path, ": the column ", column,
                    " does not hold lists of integers; remove it, or save the data again");
    }
  }

  void release() const override {
    for (const Source& source : files_) source.mapping.release();
  }

 private:
  struct Source {
    explicit Source(const fs::path& file) : path(file), mapping(file) {}
    fs::path path;
    MappedFile mapping;
  };
  struct Part {
    std::int64_t first_row;
    std::shared_ptr<arrow::RecordBatch> batch;
    const Source* file;
  };

  static void check(const arrow::Status& status, const fs::path& path) {
    if (status.ok()) return;
    throw Error(ExitCode::bad_data, path, ": cannot be read as Arrow (", valid_utf8(trim(status.message())),
                "); save or copy it again");
  }

  template <class T>
  static T checked(arrow::Result<T> result, const fs::path& path) {
    check(result.status(), path);
    return std::move(result).ValueUnsafe();
  }

  void add(const fs::path& path, const std::string& column) {
    const Source& source = files_.emplace_back(path);
    const auto input =
        std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(source.mapping.bytes()));
    const auto reader = checked(arrow::ipc::RecordBatchStreamReader::Open(input), path);
    while (const auto batch = checked(reader->Next(), path)) {
      check(batch->Validate(), path);
      const std::shared_ptr<arrow::Array> lists = batch->GetColumnByName(column);
      const auto measure = [&](const auto& typed) {
        for (std::int64_t row = 0; row < typed.length(); ++row) {
          longest_ = std::max<std::int64_t>(longest_, typed.value_length(row));
        }
      };
      if (!lists || !visit_lists(*lists, measure)) {
        throw Error(ExitCode::bad_data, path, ": has no lists named ", column, " among ",
                    few_of(batch->schema()->field_names(), 8), "; tokenise the data first, or read it as `text`");
      }
      parts_.push_back({size_, batch, &source});
      size_ += batch->num_rows();
    }
    source.mapping.release();
  }

  std::deque<Source> files_;
  std::vector<Part> parts_;
  std::int64_t size_ = 0;
  std::int64_t longest_ = 0;
};

}  // namespace

std::unique_ptr<ArrowLists> open_arrow_lists(const std::vector<fs::path>& files, const std::string& column) {
  return std::make_unique<MappedLists>(files, column);
}

}  // namespace trainctl
