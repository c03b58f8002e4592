#include "nn/passes/frozen_prefix.h"

#include <catch2/generators/catch_generators.hpp>

#include "core/model.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"
#include "support/tensors.h"

namespace trainctl::test {
namespace {

/// Two frozen layers with `between` them, and a trained one that reads both. `seen` counts the first one's samples.
Graph partly_frozen(LayerPtr between, std::int64_t& seen) {
  const auto count = [&seen](const Tensors& inputs) {
    seen += inputs[0].size(0);
    return inputs[0];
  };
  Graph net;
  net.then("count", Function("count", "", count))
      .then("first", Linear(8, 1024))
      .then("between", std::move(between))
      .then("second", Linear(1024, 1024))
      .then("trained", Linear(1024, 3))
      .add("skip", Linear(1024, 3), {"first"})
      .add("sum", Add(), {"trained", "skip"});
  for (const auto& [path, layer] : all_layers(net)) layer->initialize(RandomKey(1).with(path));
  for (StoreEntry& entry : gather_tensors(net)) {
    entry.tensor.set_requires_grad(entry.is_named_by("trained") || entry.is_named_by("skip"));
  }
  return net;
}

std::vector<std::string> tensor_names(Graph& net) {
  std::vector<std::string> names;
  for (const StoreEntry& entry : gather_tensors(net)) names.push_back(entry.name);
  return names;
}

constexpr double plenty = 1e9;

}  // namespace

TEST_CASE("frozen layers see each sample once, and give it the same bits whether or not it was kept") {
  std::int64_t seen = 0;
  std::int64_t others = 0;
  Graph plain = partly_frozen(std::make_unique<Relu>(), others);
  Graph keeping = partly_frozen(std::make_unique<Relu>(), seen);
  Graph full = partly_frozen(std::make_unique<Relu>(), others);
  REQUIRE(reuse_frozen_prefix(keeping, {.in_training = true, .most_bytes = plenty}));
  REQUIRE(reuse_frozen_prefix(full, {.in_training = true, .most_bytes = 0}));
  CHECK(tensor_names(keeping) == tensor_names(plain));

  const Tensor samples = normal({12, 8}, RandomKey(2));
  for (const Tensor& batch : {samples.slice(0, 0, 3), samples, samples.flip(0)}) {
    const Tensor output = keeping.forward({batch}, {.mode = Mode::train})[0];
    CHECK(output.requires_grad());
    CHECK(output.equal(full.forward({batch}, {.mode = Mode::train})[0]));
    CHECK(distance(output, plain.forward({batch}, {.mode = Mode::train})[0]) < 1e-5);
  }
  CHECK(seen == 12);
  CHECK(others == 54);  // The two other models computed all 27.
}

TEST_CASE("with augmentation, frozen layers keep their outputs in evaluation alone") {
  const Mode mode = GENERATE(Mode::train, Mode::eval);
  std::int64_t seen = 0;
  Graph net = partly_frozen(std::make_unique<Relu>(), seen);
  REQUIRE(reuse_frozen_prefix(net, {.most_bytes = plenty}));
  for (int epoch = 0; epoch < 2; ++epoch) net.forward({normal({5, 8}, RandomKey(2))}, {.mode = mode});
  CHECK(seen == (mode == Mode::train ? 10 : 5));
}

TEST_CASE("a layer that draws at random, or mixes a batch's samples, ends the frozen prefix") {
  std::int64_t seen = 0;
  const auto is_reused = [&](auto layer) {
    Graph net = partly_frozen(std::make_unique<decltype(layer)>(std::move(layer)), seen);
    return reuse_frozen_prefix(net, {.in_training = true, .most_bytes = plenty});
  };
  CHECK(is_reused(Dropout(0)));
  CHECK_FALSE(is_reused(Dropout(0.01)));
  CHECK_FALSE(is_reused(DropPath(0.01)));
  BatchNorm norm(1024);
  CHECK_FALSE(is_reused(norm));
  norm.is_frozen = true;
  CHECK(is_reused(norm));
}

}  // namespace trainctl::test
