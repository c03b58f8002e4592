#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linear.h>

#include "core/state.h"
#include "models/model_hparams.h"
#include "models/vision/resnet_network.h"
#include "nn/layers/activation.h"
#include "nn/passes/fusion.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"
#include "parallel/single_process.h"
#include "support/support.h"
#include "support/tensors.h"
#include "support/tied_model.h"

namespace trainctl::test {
namespace {

Model build(const std::string& key, const std::string& fields, std::vector<std::int64_t> shape = {3, 32, 32}) {
  return entry<ModelHparams>(key, fields)
      ->build({.input_shape = std::move(shape), .target = {.num_classes = 10}}, RandomKey(1),
              {.objective = &static_cast<const ObjectiveHparams&>(*objectives::classification().make())});
}

Tensor named(const Model& model, const std::string& name) {
  const TensorStore tensors = gather_tensors(*model.root);
  return std::ranges::find(tensors, name, &StoreEntry::name)->tensor;
}

}  // namespace

TEST_CASE("a ResNet's feature maps have the channels and strides that it declares") {
  for (const std::int64_t depth : {18, 50}) {
    ImageBackbone backbone = resnet_backbone({.depth = depth}, 3);
    backbone.graph.outputs.clear();
    for (const FeatureMap& map : backbone.features) backbone.graph.outputs.push_back(map.edge);
    const Tensors maps = backbone.graph.forward({normal({1, 3, 64, 64}, RandomKey(1))}, {});
    REQUIRE(maps.size() == 5);
    for (std::size_t i = 0; i < maps.size(); ++i) {
      const FeatureMap& declared = backbone.features[i];
      CHECK(maps[i].sizes().equals({1, declared.channels, 64 / declared.stride, 64 / declared.stride}));
    }
  }
}

TEST_CASE("models have Composer's parameter counts") {
  const auto count = [](const Model& model) { return count_parameters(gather_tensors(*model.root)); };
  CHECK(count(build("mnist_classifier", "{}", {1, 28, 28})) == 21'610);
  CHECK(count(build("resnet_cifar", "{model_name: resnet_9}")) == 2'440'266);
  CHECK(count(build("resnet_cifar", "{model_name: resnet_20}")) == 272'474);
  CHECK(count(build("resnet_cifar", "{model_name: resnet_56}")) == 855'770);
  CHECK(count(build("mlp", "{hidden: []}", {5})) == (5 * 10) + 10);
}

TEST_CASE("a model with two inputs and tied weights gets the mean loss's gradients, however the batch is split") {
  const Batch batch = token_batch();
  const TensorStore oracle = gather_tensors(*tied_model(1).root);
  REQUIRE(oracle.size() == 4);
  CHECK(oracle[0].aliases == std::vector<std::string>{"head.weight"});
  const Tensor hidden = at::embedding(oracle[0].tensor, batch.inputs[0])
                            .add(at::embedding(oracle[1].tensor, batch.inputs[1]))
                            .mul(batch.side.at("mask").unsqueeze(-1));
  const Tensor logits = at::linear(at::linear(hidden, oracle[2].tensor, oracle[3].tensor).relu(), oracle[0].tensor);
  const Tensor loss = at::cross_entropy_loss(logits.flatten(0, 1), batch.targets.flatten());
  loss.backward();

  for (const std::int64_t grad_accum : {1, 2, 3, 7, 50}) {
    CAPTURE(grad_accum);
    State state{.model = tied_model(1), .batch = batch};
    fuse_layers(*state.model.root);
    Hooks hooks;
    CHECK_THAT(SingleProcess(grad_accum).accumulate(state, hooks, [] { return 1.0; }).item<double>(),
               WithinRel(loss.item<double>(), 1e-6));
    const TensorStore tensors = gather_tensors(*state.model.root);
    for (std::size_t i = 0; i < oracle.size(); ++i) {
      CHECK(distance(tensors[i].tensor.grad(), oracle[i].tensor.grad()) < 1e-6);
    }
  }
}

TEST_CASE("fusion removes every ReLU and addition of a ResNet, and changes no name, output or gradient") {
  const Model plain = build("resnet_cifar", "{model_name: resnet_20}");
  const Model fused = build("resnet_cifar", "{model_name: resnet_20}");
  fuse_layers(*fused.root);
  for (const auto& [path, layer] : all_layers(*fused.root)) CHECK((layer->kind() != "relu" && layer->kind() != "add"));

  const Batch batch{.inputs = {normal({4, 3, 8, 8}, RandomKey(2))}, .targets = at::arange(4)};
  const Tensors expected = plain.forward(batch, Mode::train);
  const Tensors actual = fused.forward(batch, Mode::train);
  CHECK(distance(actual[0], expected[0]) < 1e-5);
  plain.objective->summed_loss(expected, batch).backward();
  fused.objective->summed_loss(actual, batch).backward();
  const TensorStore tensors = gather_tensors(*plain.root);
  CHECK(tensors.size() == gather_tensors(*fused.root).size());
  for (const StoreEntry& entry : tensors) {
    if (entry.tensor.requires_grad()) CHECK(distance(named(fused, entry.name).grad(), entry.tensor.grad()) < 1e-4);
  }
}

TEST_CASE("fusion folds a SiLU into the batch norm before it, and only one") {
  Graph net;
  net.then(BatchNorm(3)).then(activation_layer(Activation::silu)).then(activation_layer(Activation::silu));
  initialize_layers(net, RandomKey(1));
  const Tensor input = normal({4, 3, 5, 5}, RandomKey(2));
  const Tensor expected = net.forward({input}, {.mode = Mode::train})[0];
  fuse_layers(net);
  REQUIRE(net.steps.size() == 2);
  CHECK(net.steps[0].layer->kind() == "batch_norm + silu");
  CHECK(distance(net.forward({input}, {.mode = Mode::train})[0], expected) < 1e-6);
}

TEST_CASE("fusion folds an addition into the dropout before it, which drops what it did before") {
  Graph net;
  net.then("drop", Dropout(0.5)).add("sum", Add(), {"input", "drop"});
  const Tensor input = normal({9, 7}, RandomKey(2));
  const Tensor expected = net.forward({input}, {.mode = Mode::train})[0];
  fuse_layers(net);
  CHECK(net.steps.size() == 1);
  CHECK(net.forward({input}, {.mode = Mode::train})[0].equal(expected));
  CHECK(net.forward({input}, {})[0].equal(input.mul(2)));
}

TEST_CASE("fusion leaves a ReLU whose input has another reader") {
  Graph net;
  net.then("fc", Linear(3, 3)).then("relu", Relu()).add("sum", Add(), {"fc", "relu"});
  fuse_layers(net);
  CHECK(net.steps.size() == 3);
}

TEST_CASE("initializers follow their formulas") {
  const auto weights = [](const std::string& initializers, const std::string& name) {
    return named(build("resnet_cifar", "{model_name: resnet_9, initializers: [" + initializers + "]}"), name).detach();
  };
  const std::string conv = "body.8.weight";
  constexpr double fan_in = 128 * 9;
  constexpr double fan_out = 256 * 9;
  CHECK_THAT(weights("", conv).abs().max().item<double>(), WithinRel(1 / std::sqrt(fan_in), 1e-3));
  CHECK_THAT(weights("kaiming_normal", conv).square().mean().item<double>(), WithinRel(2 / fan_in, 0.01));
  CHECK_THAT(weights("kaiming_uniform", conv).min().item<double>(), WithinRel(-std::sqrt(6 / fan_in), 1e-3));
  CHECK_THAT(weights("kaiming_normal, xavier_uniform", conv).max().item<double>(),
             WithinRel(std::sqrt(6 / (fan_in + fan_out)), 1e-3));
  CHECK_THAT(weights("bn_uniform", "body.9.weight").mean().item<double>(), WithinAbs(0.5, 0.08));
  CHECK(weights("bn_uniform, bn_ones", "body.9.weight").eq(1).all().item<bool>());
  CHECK_THAT(weights("linear_log_constant_bias", "fc.bias").mean().item<double>(), WithinRel(-std::log(10), 1e-6));
}

TEST_CASE("dropout follows the key, and is off in evaluation") {
  const Model model = build("mlp", "{dropout: 0.5}", {5});
  const Batch batch{.inputs = {normal({4, 5}, RandomKey(2))}};
  const auto output = [&](Mode mode, std::int64_t key) { return model.forward(batch, mode, RandomKey(key))[0]; };
  CHECK(output(Mode::train, 1).equal(output(Mode::train, 1)));
  CHECK_FALSE(output(Mode::train, 1).equal(output(Mode::train, 2)));
  CHECK(output(Mode::eval, 1).equal(build("mlp", "{}", {5}).forward(batch, Mode::eval)[0]));
}

}  // namespace trainctl::test
