#include <array>

#include "kernels/cpu/conv/wide_winograd_passes.h"

namespace trainctl::kernels::wide_winograd {
namespace {

/// The first output of a tile that a component adds to, along one axis.
std::int64_t first_output_of(Scheme scheme, std::int64_t component) {
  if (scheme == Scheme::same_size) return component == 5 ? 3 : 0;
  constexpr std::array<std::int64_t, 9> halving = {0, 0, 0, 0, 3, 0, 1, 2, 3};
  constexpr std::array<std::int64_t, 9> doubling = {1, 1, 1, 1, 7, 0, 2, 4, 6};
  return (scheme == Scheme::halving ? halving : doubling).at(static_cast<std::size_t>(component));
}

struct TileGroup {
  Range rows;
  Range columns;

  std::int64_t size() const { return rows.size() * columns.size(); }
};

std::array<TileGroup, 4> groups_of(const Convolution& convolution) {
  const Range whole_rows{0, convolution.output.height / convolution.tile_side()};
  const Range whole_columns{0, convolution.output.width / convolution.tile_side()};
  const Range last_row{whole_rows.end, convolution.tiles_down()};
  const Range last_column{whole_columns.end, convolution.tiles_across()};
  return {{{last_row, whole_columns}, {whole_rows, whole_columns}, {whole_rows, last_column}, {last_row, last_column}}};
}

}  // namespace

TilePlace Convolution::place_of(std::int64_t tile) const {
  const std::array groups = groups_of(*this);
  const auto* group = groups.begin();
  for (; tile >= images * group->size(); ++group) tile -= images * group->size();
  return {.image = tile / group->size(),
          .row = group->rows.begin + (tile % group->size() / group->columns.size()),
          .column = group->columns.begin + (tile % group->columns.size())};
}

Range Convolution::tiles_needing(std::int64_t component) const {
  const std::int64_t side = scheme == Scheme::same_size ? 6 : 9;
  const bool in_last_row = first_output_of(scheme, component / side) < output.height % tile_side();
  const bool in_last_column = first_output_of(scheme, component % side) < output.width % tile_side();
  if (in_last_row && in_last_column) return {0, tiles()};
  const auto [bottom, whole, right, corner] = groups_of(*this);
  return {in_last_row ? 0 : images * bottom.size(),
          images * (bottom.size() + whole.size() + (in_last_column ? right.size() : 0))};
}

}  // namespace trainctl::kernels::wide_winograd
