#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include <catch2/generators/catch_generators.hpp>

#include "core/model.h"
#include "kernels/autograd.h"
#include "models/text/backbone.h"
#include "models/text/families.h"
#include "models/text/transformer_config.h"
#include "nn/passes/first_position.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/pooling.h"
#include "nn/transformer/token_layers.h"
#include "support/support.h"
#include "support/tensors.h"

namespace trainctl::test {
namespace {

constexpr std::int64_t backbone_vocabulary = 23;

/// Heads of 16 channels go to the tuned kernel, and those of 8 to LibTorch's.
Architecture small_architecture(const std::string& family, std::int64_t heads) {
  const std::string sizes =
      cat("num_hidden_layers: 2, hidden_size: 32, intermediate_size: 8, num_attention_heads: ", heads);
  const std::map<std::string, std::string> configs = {
      {"bert", sizes},
      {"mpnet", sizes},
      {"modernbert", sizes + ", local_attention: 6"},
      {"gpt2", cat("n_layer: 2, n_embd: 32, n_head: ", heads)},
      {"mistral", sizes + ", num_key_value_heads: 1, sliding_window: 5"}};
  const std::unique_ptr<Hparams> config = text_families().find(family)->make();
  Problems problems;
  read_hparams(*config, yaml(cat('{', configs.at(family), '}')), problems);
  problems.throw_if_any();
  return static_cast<const TransformerConfig&>(*config).architecture();
}

TextBackbone backbone_of(const Architecture& model) {
  return std::visit([&](const auto& spec) { return build_backbone(model, spec, {backbone_vocabulary}); },
                    model.backbone);
}

Graph with_random_weights(Graph net) {
  for (const StoreEntry& entry : gather_tensors(net)) {
    kernels::fill_normal(entry.tensor, RandomKey(1).with(entry.name), entry.tensor.dim() == 1 ? 1 : 0.2);
  }
  return net;
}

Graph last_hidden_state(TextBackbone backbone) {
  backbone.graph.then("padded", RestorePadding());
  return std::move(backbone.graph);
}

Tensor some_ids(std::int64_t samples, std::int64_t positions) {
  return at::arange(samples * positions).square().remainder(backbone_vocabulary).view({samples, positions});
}

}  // namespace

TEST_CASE("a text's hidden states and gradients do not depend on its batch") {
  const std::string family = GENERATE("bert", "mpnet", "modernbert", "gpt2", "mistral");
  const std::int64_t heads = GENERATE(2, 4);
  CAPTURE(family, heads);
  const Architecture model = small_architecture(family, heads);
  Graph net = with_random_weights(last_hidden_state(backbone_of(model)));
  const std::vector<std::int64_t> lengths = {3, 70, 1, 33};
  const Tensor ids = some_ids(4, 70);
  const Tensor mask = at::arange(70).lt(at::tensor(lengths).unsqueeze(1));
  NamedTensors side = {{"is_token", mask}};
  if (!model.is_causal()) side["attention_mask"] = mask;

  const Tensor together = net.forward({ids}, {.side = &side})[0].mul(mask.unsqueeze(2));
  const Tensor apart = together.new_zeros(together.sizes());
  for (std::int64_t row = 0; row < 4; ++row) {
    const std::int64_t length = lengths.at(row);
    apart[row].slice(0, 0, length).copy_(net.forward({ids[row].slice(0, 0, length).unsqueeze(0)}, {})[0][0]);
  }
  CHECK(distance(together, apart) < 1e-5);

  const Tensor upstream = normal(together.sizes(), RandomKey(2));
  for (const StoreEntry& entry : gather_tensors(net)) {
    if (entry.tensor.dim() == 1) entry.tensor.set_requires_grad(false);
  }
  const std::vector<Tensor> tensors = tensors_of(gather_tensors(net));
  const Tensors weights(tensors.begin(), tensors.end());
  const Tensors found = kernels::gradients_for(together, upstream, weights);
  const Tensors expected = kernels::gradients_for(apart, upstream, weights);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].dim() > 1) CHECK(distance(found[i], expected[i]) < 1e-4);
  }
}

TEST_CASE("a classifier's last block runs on the first position alone, and no result or gradient changes") {
  const Architecture model = small_architecture(GENERATE("bert", "mpnet", "modernbert"), 2);
  const auto classifier = [&] {
    Graph net = last_hidden_state(backbone_of(model));
    net.then("first", FirstPosition());
    return with_random_weights(std::move(net));
  };
  const Tensor mask = at::arange(40).lt(at::tensor({GENERATE(3, 40), 40, 39}).unsqueeze(1));
  const NamedTensors side = {{"is_token", mask}, {"attention_mask", mask}};

  struct RowCounter final : LayerObserver {
    void saw(const Layer& layer, const Tensors& outputs) override {
      if (layer.kind() == "linear") rows.push_back(outputs[0].numel() / outputs[0].size(-1));
    }
    std::vector<std::int64_t> rows;
  };
  const auto run = [&](Graph& net, RowCounter& counter) {
    const Tensor output = net.forward({some_ids(3, 40)}, {.side = &side, .observer = &counter})[0];
    const std::vector<Tensor> weights = tensors_of(gather_tensors(net));
    Tensors results = kernels::gradients_for(output, normal({3, 32}, RandomKey(2)), {weights.begin(), weights.end()});
    results.push_back(output);
    return results;
  };
  Graph whole = classifier();
  Graph narrowed = classifier();
  hoist_first_position(narrowed);
  RowCounter before;
  RowCounter after;
  const Tensors expected = run(whole, before);
  const Tensors found = run(narrowed, after);
  REQUIRE(found.size() == expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) CHECK(distance(found[i], expected[i]) < 1e-4);
  CHECK(std::ranges::count(before.rows, 3) == 0);
  CHECK(std::ranges::count(after.rows, 3) == 3);
}

TEST_CASE("the mean of tokens leaves padding out, and is zero for an empty text") {
  const Tensor values = normal({3, 4, 5}, RandomKey(1));
  const NamedTensors side = {{"attention_mask", at::arange(4).lt(at::tensor({4, 2, 0}).unsqueeze(1))}};
  const Tensor means = PoolTokens({Pooling::mean}).forward({values}, {.side = &side})[0];
  CHECK(distance(means[0], values[0].mean(0)) < 1e-6);
  CHECK(distance(means[1], values[1].slice(0, 0, 2).mean(0)) < 1e-6);
  CHECK(means[2].eq(0).all().item<bool>());
  CHECK(distance(PoolTokens({Pooling::mean}).forward({values}, {})[0], values.mean(1)) < 1e-6);
}

}  // namespace trainctl::test
