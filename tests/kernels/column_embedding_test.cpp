#include "kernels/column_embedding.h"

#include <ATen/ops/linspace.h>

#include "nn/layers/column_embedding.h"
#include "support/twins.h"

namespace trainctl::test {

TEST_CASE("the embedding of columns matches its twin, for tied knots and codes out of range too") {
  for (std::int64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    Draws draw(seed);
    std::vector<std::int64_t> codes(static_cast<std::size_t>(draw.size(1, 30)));
    for (std::int64_t& count : codes) count = draw.coin() ? draw.size(1, 5) : 0;
    std::vector<std::int64_t> bins(static_cast<std::size_t>(draw.size(0, 3)));
    for (std::int64_t& count : bins) count = draw.size(1, 20);
    const ColumnEmbedding layer(codes, draw.size(1, 19), bins);

    const kernels::ColumnLayout& layout = layer.layout();
    layout.center.copy_(draw.tensor(layout.center.sizes()));
    layout.scale.copy_(draw.tensor(layout.scale.sizes()).exp());
    layout.knots.copy_(std::get<0>(draw.tensor(layout.knots.sizes()).mul(4).round().sort(1)));
    layout.ranks.copy_(at::linspace(0, 1, layout.ranks.size(1)));
    layout.gains.copy_(draw.tensor(layout.gains.sizes()));
    const Tensor cells = draw.tensor({draw.size(1, 300), std::ssize(codes)}).mul(8).round().div(2);
    cells[0].mul_(1e30);

    check_twins([&](const Tensors& weight) { return kernels::embed_columns(cells, weight[0], layout); },
                [&](const Tensors& weight) { return kernels::plain_embed_columns(cells, weight[0], layout); },
                {draw.tensor(layer.tensors()[0].tensor.sizes())});
  }
}

TEST_CASE("a number that is NaN gives NaN in its own embedding alone") {
  const ColumnEmbedding layer({0, 0}, 3, {4});
  Draws draw(0);
  const Tensor cells = draw.tensor({1, 2});
  cells[0][1].fill_(std::nan(""));
  const Tensor weight = draw.tensor(layer.tensors()[0].tensor.sizes());
  for (const auto embed : {kernels::embed_columns, kernels::plain_embed_columns}) {
    CHECK(embed(cells, weight, layer.layout()).isnan().equal(cells.isnan().repeat_interleave(3, 1)));
  }
}

}  // namespace trainctl::test
