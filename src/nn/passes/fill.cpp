#include "nn/passes/fill.h"

#include "kernels/cpu/memory.h"
#include "kernels/frozen_linear.h"

namespace trainctl {

namespace {

bool is_packed(const StoreEntry& entry) {
  return !entry.tensor.requires_grad() && kernels::is_quantized(entry.placement.format.value_or(at::kFloat));
}

/// Some rows of a linear layer's weight as [outputs, inputs], in float32.
class OutputRows {
 public:
  explicit OutputRows(const StoreEntry& entry) : source_(source_of(entry.tensor)), inputs_(entry.shape[1]) {
    if (!entry.placement.is_transposed) return;
    const Tensor stored = kernels::empty_floats(entry.shape);
    source_.copy_to(stored);
    source_ = source_of(stored.t());
    inputs_ = entry.shape[0];
  }

  std::int64_t rows_a_piece() const { return std::max<std::int64_t>((1 << 20) / inputs_, 1); }
  Tensor read(std::int64_t first, std::int64_t count) const {
    return source_.read(first * inputs_, count * inputs_).to(at::kFloat).view({count, inputs_});
  }

 private:
  TensorSource source_;
  std::int64_t inputs_;
};

void quantize_into(const Tensor& held, const StoreEntry& entry, std::int64_t first_row) {
  const OutputRows rows(entry);
  for (std::int64_t done = 0; done < held.size(0); done += rows.rows_a_piece()) {
    const std::int64_t count = std::min(rows.rows_a_piece(), held.size(0) - done);
    held.narrow(0, done, count).copy_(kernels::quantize(rows.read(first_row + done, count), held.scalar_type()));
  }
}

}  // namespace

at::ScalarType held_type(const StoreEntry& entry) {
  const std::optional<at::ScalarType> format = entry.placement.format;
  if (!format || entry.tensor.requires_grad()) return entry.tensor.scalar_type();
  const at::ScalarType published = source_of(entry.tensor).type;
  return !kernels::is_quantized(*format) && c10::isReducedFloatingType(published) ? published : *format;
}

bool is_rounded(const StoreEntry& entry) {
  const at::ScalarType type = held_type(entry);
  return type != entry.tensor.scalar_type() && type != source_of(entry.tensor).type;
}

std::int64_t packed_rows(const StoreEntry& entry) {
  return entry.shape[is_packed(entry) && entry.placement.is_transposed ? 1 : 0];
}

std::vector<std::int64_t> packed_shape(const StoreEntry& entry) {
  if (!is_packed(entry)) return entry.shape;
  const std::int64_t rows = packed_rows(entry);
  return {rows, kernels::quantized_row_bytes(held_type(entry), entry.numel() / rows)};
}

void fill_entry(const StoreEntry& entry) {
  const at::ScalarType type = held_type(entry);
  RowShard rows = entry.placement.held_rows();
  if (!is_declared(entry.tensor) && type == entry.tensor.scalar_type() && !rows.is_part()) return;

  const std::vector<std::int64_t> whole = packed_shape(entry);
  rows.total_rows = whole[0];
  const Tensor held = kernels::empty_of(type, rows.shape_of(whole));
  if (is_packed(entry)) {
    quantize_into(held, entry, rows.begin());
  } else {
    source_of(entry.tensor).from(rows.begin() * (entry.numel() / std::max<std::int64_t>(whole[0], 1))).copy_to(held);
  }
  entry.tensor.set_data(held);
}

}  // namespace trainctl
