#include <ATen/ops/ones.h>
#include <ATen/record_function.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <map>
#include <set>

#include "core/loss_scaler.h"
#include "core/model.h"
#include "nn/graph.h"
#include "nn/layers/activation.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"
#include "nn/passes/fusion.h"
#include "nn/passes/initializers.h"
#include "nn/precision/operator_lists.h"
#include "nn/transformer/attention.h"

namespace trainctl {
namespace {

using Types = std::set<at::ScalarType>;

/// The type of the first argument of each operator that LibTorch runs. An operator that autocast handles is seen twice,
/// and the second call has the type that counts.
class TypeWatch {
 public:
  explicit TypeWatch(const OperatorLists& lists) {
    overlay_autocast(lists);
    seen().clear();
    const auto watch = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
      if (!call.inputs().empty() && call.inputs()[0].isTensor() && call.inputs()[0].toTensor().defined()) {
        seen()[call.name()] = call.inputs()[0].toTensor().scalar_type();
      }
      return nullptr;
    };
    handle_ = at::addThreadLocalCallback(at::RecordFunctionCallback(watch).needsInputs(true));
  }
  TypeWatch(TypeWatch&&) = delete;
  ~TypeWatch() {
    at::removeCallback(handle_);
    overlay_autocast({});
  }

  static std::map<std::string, at::ScalarType>& seen() {
    static std::map<std::string, at::ScalarType> types;
    return types;
  }

 private:
  at::CallbackHandle handle_;
};

Model model_of(Graph graph, at::ScalarType lower_type = at::kBFloat16) {
  initialize_layers(graph, RandomKey(1));
  fuse_layers(graph);
  return {.root = std::make_unique<Graph>(std::move(graph)), .lower_type = lower_type};
}

Model small_network(at::ScalarType lower_type = at::kBFloat16) {
  Graph graph;
  graph.then(Conv2d(2, 4))
      .then(BatchNorm(4))
      .then(Relu())
      .then(AdaptiveAvgPool2d(2))
      .then(Flatten())
      .then(Linear(16, 8));
  graph.then(activation_layer(Activation::gelu));
  return model_of(std::move(graph), lower_type);
}

Tensor train_once(const Model& model) {
  return model.forward({.inputs = {at::ones({3, 2, 6, 6}).cumsum(0)}}, Mode::train)[0];
}

at::ScalarType type_of(const std::string& name) { return TypeWatch::seen().at("aten::" + name); }

}  // namespace

TEST_CASE("without lists, each tuned kernel gives bfloat16") {
  struct : LayerObserver {
    void saw(const Layer& /*layer*/, const Tensors& outputs) override { types.insert(outputs[0].scalar_type()); }
    Types types;
  } observer;
  const Model model = small_network();
  const TypeWatch watch({});
  const Autocast precision(at::kCPU, at::kBFloat16);
  model.root->forward({at::ones({3, 2, 6, 6}).cumsum(0)}, {.mode = Mode::train, .observer = &observer});
  CHECK(observer.types == Types{at::kBFloat16});
  CHECK_FALSE(TypeWatch::seen().contains("aten::native_batch_norm"));
}

TEST_CASE(
    "under lists, tuned layers compute in the lower type, and their weights, gradients and outputs stay float32") {
  const at::ScalarType lower = GENERATE(at::kBFloat16, at::kHalf);
  const Model model = small_network(lower);
  const TypeWatch watch({.fp32 = {"exp"}});
  const Tensor output = train_once(model);
  for (const char* name : {"convolution", "native_batch_norm", "relu", "addmm", "gelu"}) CHECK(type_of(name) == lower);
  CHECK(output.scalar_type() == at::kFloat);
  output.sum().backward();
  CHECK(type_of("convolution_backward") == lower);
  CHECK(type_of("mm") == lower);
  for (const StoreEntry& entry : gather_tensors(*model.root)) {
    if (entry.is_parameter) {
      CHECK(Types{entry.tensor.scalar_type(), entry.tensor.grad().scalar_type()} == Types{at::kFloat});
    }
  }
}

TEST_CASE("a list changes the type of its operators and leaves the other defaults") {
  const TypeWatch watch({.lower = {"relu"}, .fp32 = {"conv2d", "gelu", "adaptive_avg_pool2d"}});
  train_once(small_network());
  for (const char* name : {"convolution", "native_batch_norm", "_adaptive_avg_pool2d", "gelu"}) {
    CHECK(type_of(name) == at::kFloat);
  }
  for (const char* name : {"relu", "addmm"}) CHECK(type_of(name) == at::kBFloat16);
}

TEST_CASE("the outermost listed operator decides") {
  const bool is_linear_lower = GENERATE(true, false);
  const TypeWatch watch(is_linear_lower ? OperatorLists{{"linear"}, {"addmm"}} : OperatorLists{{"addmm"}, {"linear"}});
  train_once(small_network());
  CHECK(type_of("addmm") == (is_linear_lower ? at::kBFloat16 : at::kFloat));
}

TEST_CASE("a bare name covers all overloads, and a full one only its own") {
  const bool is_bare = GENERATE(true, false);
  const TypeWatch watch({.lower = {is_bare ? "pow" : "pow.Tensor_Scalar"}});
  const Tensor x = at::ones({2});
  const Autocast precision(at::kCPU, at::kBFloat16);
  CHECK(x.pow(2).scalar_type() == at::kBFloat16);
  CHECK(x.pow(x).scalar_type() == (is_bare ? at::kBFloat16 : at::kFloat));
}

TEST_CASE("lists do nothing in float32, and end when they are replaced") {
  const Tensor x = at::ones({2});
  overlay_autocast({.lower = {"exp"}});
  CHECK(x.exp().scalar_type() == at::kFloat);
  overlay_autocast({});
  const Autocast precision(at::kCPU, at::kBFloat16);
  CHECK(x.exp().scalar_type() == at::kFloat);
}

TEST_CASE("batch norm in the lower type still updates its statistics") {
  const Model model = small_network();
  const TypeWatch watch({.lower = {"batch_norm"}, .fp32 = {"conv2d"}});
  train_once(model);
  CHECK(type_of("native_batch_norm") == at::kBFloat16);
  const TensorStore tensors = gather_tensors(*model.root);
  CHECK(std::ranges::find(tensors, "1.running_mean", &StoreEntry::name)->tensor.ne(0).all().item<bool>());
}

TEST_CASE("dropout and attention follow their operators' names, though they are made of others") {
  Graph graph;
  graph.then(Linear(4, 12)).then(Attention({.heads = 2, .dropout = 0.5}));
  const Batch batch{.inputs = {at::ones({2, 3, 4})}};
  const Model attention = model_of(std::move(graph));
  const bool is_listed = GENERATE(true, false);
  const TypeWatch watch(is_listed ? OperatorLists{{"dropout"}, {"scaled_dot_product_attention"}} : OperatorLists{});
  attention.forward(batch, Mode::train);
  CHECK(type_of("bmm") == (is_listed ? at::kFloat : at::kBFloat16));

  Dropout dropout(0.5);
  CHECK(attention.run(dropout, batch.inputs, {.mode = Mode::train})[0].scalar_type() ==
        (is_listed ? at::kBFloat16 : at::kFloat));
}

TEST_CASE("a convolution in bfloat16 has the right gradient for an image smaller than its stride") {
  const auto [side, stride] =
      GENERATE(std::pair<std::int64_t, std::int64_t>(1, 2), std::pair<std::int64_t, std::int64_t>(2, 3));
  Graph graph;
  graph.then(Conv2d(32, 32, {.stride = stride, .padding = 1, .bias = false}));
  const Model model = model_of(std::move(graph));
  model.forward({.inputs = {at::ones({16, 32, side, side})}}, Mode::train)[0].sum().backward();
  // Each tap that lies on the image sees a 1 in each of the 16 samples.
  const Tensor grad = gather_tensors(*model.root)[0].tensor.grad();
  const Tensor expected = grad.new_zeros({3, 3});
  expected.slice(0, 1, 1 + side).slice(1, 1, 1 + side).fill_(16);
  CHECK(grad.eq(expected).all().item<bool>());
}

TEST_CASE("autocast sees weights that have changed") {
  const Model model = small_network();
  train_once(model);
  for (const StoreEntry& entry : gather_tensors(*model.root)) entry.tensor.tensor_data().zero_();
  CHECK(train_once(model).eq(0).all().item<bool>());
}

TEST_CASE("the loss scale halves at an overflow, doubles after a clean window, and gives up in the end") {
  LossScaler scaler{.scale = 8, .window = 2};
  std::vector<double> scales;
  for (const bool has_overflowed : {false, true, false, false, false, true, true}) {
    CHECK(scaler.update(has_overflowed, true));
    scales.push_back(scaler.scale);
  }
  CHECK(scales == std::vector<double>{8, 4, 4, 8, 8, 4, 2});
  CHECK(scaler.skipped_steps == 3);
  for (int halving = 0; halving < 15; ++halving) CHECK(scaler.update(true, true));
  CHECK_FALSE(scaler.update(true, true));
}

}  // namespace trainctl
