#include "kernels/cpu/matmul/matmul.h"

#include <ATen/Parallel.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "kernels/cpu/matmul/matmul_passes.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/work_ranges.h"

namespace trainctl::kernels {
namespace {

using matmul_passes::Block;
using matmul_passes::chunk_rows;
using matmul_passes::column_unit;

bool has_few_rows(const Matmul& matmul) {
  return matmul.rows <= few_rows && (matmul.left.column_stride == 1 || !matmul.right.is_transposed);
}

bool has_one_group(const Matmul& matmul) { return matmul.depth <= matmul.group_depth(); }

/// The panels share the second-level cache with their successors, which are being fetched, and with the other matrices.
std::int64_t floats_in_panels() {
  static const std::int64_t cache_bytes = std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 1 << 19, 1 << 20);
  return cache_bytes * 3 / 8 / std::int64_t{sizeof(float)};
}

/// The index-th of `count` nearly equal parts, whose borders are multiples of `unit` from the start.
Range part_of(Range whole, std::int64_t index, std::int64_t count, std::int64_t unit) {
  const auto border = [&](std::int64_t at) {
    return std::min(whole.end, whole.begin + (ceil_div(whole.size(), unit) * at / count * unit));
  };
  return {border(index), border(index + 1)};
}

/// Into how many shares the rows are cut. The columns are cut for the rest of the threads. A cut by rows suits the
/// passes before and after, so that a thread finds its rows in its own cache. But each share packs the panels again.
int row_shares(const Matmul& matmul, int threads) {
  if (has_few_rows(matmul)) return 1;
  const bool is_cached = matmul.depth * matmul.columns <= 1 << 17;
  const std::int64_t fewest_rows =
      std::min<std::int64_t>(is_cached ? 2 * chunk_rows : 8 * chunk_rows, matmul.columns / threads);
  int shares = threads;
  while (shares > 1 && (threads % shares != 0 || matmul.rows < shares * fewest_rows)) --shares;
  return shares;
}

void add_few_rows_blocks(const Matmul& matmul, Range columns, std::vector<Block>& blocks) {
  // The sums of a block stay in the first-level cache.
  const std::int64_t count = ceil_div(columns.size(), matmul.right.is_transposed ? 256 : 4096 / matmul.rows);
  for (std::int64_t index = 0; index < count; ++index) {
    blocks.push_back({&matmul, {0, matmul.rows}, part_of(columns, index, count, floats_in_a_line)});
  }
}

/// A thread's share, in the order that it works.
void add_blocks(const Matmul& matmul, int thread, int threads, std::vector<Block>& blocks) {
  constexpr std::int64_t row_unit = 6;
  const int down = row_shares(matmul, threads);
  const Range rows = part_of({0, matmul.rows}, thread % down, down, row_unit);
  const Range columns = part_of({0, matmul.columns}, thread / down, threads / down, floats_in_a_line);
  if (rows.size() == 0) return;
  if (has_few_rows(matmul)) return add_few_rows_blocks(matmul, columns, blocks);

  const std::int64_t most_units = std::max<std::int64_t>(floats_in_panels() / matmul.group_depth() / column_unit, 1);
  const std::int64_t across = ceil_div(ceil_div(columns.size(), column_unit), most_units);
  // With one group, the panels serve block after block, so these can be small enough for idle threads to even out.
  const std::int64_t most_rows = has_one_group(matmul) ? 2 * chunk_rows : 1024;
  const std::int64_t slices = ceil_div(rows.size(), most_rows);
  for (std::int64_t column = 0; column < across; ++column) {
    for (std::int64_t slice = 0; slice < slices; ++slice) {
      blocks.push_back(
          {&matmul, part_of(rows, slice, slices, row_unit), part_of(columns, column, across, column_unit)});
    }
  }
}

bool shares_panels(const Block& block, const Block& other) {
  return block.matmul == other.matmul && block.columns == other.columns && has_one_group(*block.matmul);
}

float* thread_memory(std::int64_t count) {
  thread_local AlignedFloats memory;
  if (std::ssize(memory) < count) memory.resize(static_cast<std::size_t>(count));
  return memory.data();
}

}  // namespace

void multiply(std::span<const Matmul> matmuls) {
  std::int64_t multiplications = 0;
  for (const Matmul& matmul : matmuls) {
    // Fewer rows take as long, since the right operand must be read.
    multiplications += std::max(matmul.rows, few_rows) * matmul.depth * matmul.columns;
  }
  const int threads = at::in_parallel_region() ? 1 : parts_for(multiplications / 8);
  std::vector<Block> blocks;
  std::vector<std::int64_t> borders = {0};
  for (int thread = 0; thread < threads; ++thread) {
    for (const Matmul& matmul : matmuls) add_blocks(matmul, thread, threads, blocks);
    borders.push_back(std::ssize(blocks));
  }
  struct alignas(128) Last {
    const Block* block = nullptr;
  };
  std::vector<Last> last(static_cast<std::size_t>(threads));
  run_ranges(borders, [&](int thread, std::int64_t index) {
    const Block& block = blocks[static_cast<std::size_t>(index)];
    const Block* const before = std::exchange(last[static_cast<std::size_t>(thread)].block, &block);
    float* const memory = thread_memory(matmul_passes::Workspace::floats_for(block));
    if (has_few_rows(*block.matmul)) return matmul_passes::multiply_few_rows(*block.matmul, block.columns, memory);
    const auto own = static_cast<std::size_t>(thread);
    const bool has_next = index >= borders[own] && index + 1 < borders[own + 1];
    const Block* const next = has_next ? &blocks[static_cast<std::size_t>(index + 1)] : nullptr;
    matmul_passes::multiply_block(block, {.memory = memory,
                                          .is_packed = before != nullptr && shares_panels(block, *before),
                                          .next = next != nullptr && !shares_panels(block, *next) ? next : nullptr});
  });
}

}  // namespace trainctl::kernels
