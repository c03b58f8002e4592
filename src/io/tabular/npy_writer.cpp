#include <bit>

#include "base/error.h"
#include "io/tabular/prediction_writer.h"

namespace trainctl {
namespace {

using namespace std::string_view_literals;

/// The magic string, version 1.0, the length of the rest, and the start of a dictionary. NumPy sorts its keys, so this
/// order tells trainctl's files from others.
constexpr std::string_view npy_start = "\x93NUMPY\x01\x00\x76\x00{'fortran_order': False, 'descr': "sv;
constexpr std::size_t npy_header_size = 128;
static_assert(std::endian::native == std::endian::little);

std::string npy_header(std::string_view type, std::span<const std::int64_t> shape) {
  std::string header = cat(npy_start, '\'', type, "', 'shape': (", join(shape, ", "), shape.size() == 1 ? ",)}" : ")}");
  if (header.size() >= npy_header_size) {
    throw Error(ExitCode::bad_recipe,
                "-o: the output has too many dimensions for npy; flatten it, or name a .jsonl file");
  }
  header.resize(npy_header_size - 1, ' ');
  return header + '\n';
}

class NpyWriter final : public PredictionWriter {
 public:
  explicit NpyWriter(AtomicFile& file) : file_(file) { write_header(); }

  void write(const PredictedColumns& columns) override {
    const auto* vectors = std::get_if<PredictedColumn::Vectors>(&columns.back().entries);
    if (vectors == nullptr) {
      throw Error(
          ExitCode::bad_recipe,
          "-o: npy holds embeddings or one named output, and this is neither; name a .csv, .jsonl or .parquet file");
    }
    const std::int64_t rows = shape_[0] + static_cast<std::int64_t>(columns.back().size());
    shape_ = vectors->shape.value_or(std::vector{static_cast<std::int64_t>(vectors->width)});
    shape_.insert(shape_.begin(), rows);
    file_.write({reinterpret_cast<const char*>(vectors->values.data()), vectors->values.size() * sizeof(float)});
  }

  void finish() override {
    file_.rewind();
    write_header();
  }

 private:
  void write_header() { file_.write(npy_header("<f4", shape_)); }

  AtomicFile& file_;
  std::vector<std::int64_t> shape_ = {0};
};

}  // namespace

std::unique_ptr<PredictionWriter> npy_writer(AtomicFile& file) { return std::make_unique<NpyWriter>(file); }

std::string npy_of_bytes(std::string_view values, std::span<const std::int64_t> shape) {
  return cat(npy_header("|u1", shape), values);
}

bool is_own_npy(std::string_view start) { return start.starts_with(npy_start); }

}  // namespace trainctl
