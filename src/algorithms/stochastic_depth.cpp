#include <ATen/ops/zeros_like.h>

#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "algorithms/surgery.h"
#include "core/hooks.h"
#include "kernels/random_fill.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

enum class StochasticMethod : std::uint8_t { block, sample };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<StochasticMethod> = {"block", "sample"};

enum class DropDistribution : std::uint8_t { uniform, linear };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<DropDistribution> = {"uniform", "linear"};

namespace {

/// From a block's input and its shortcut to the sum of its branch and that shortcut. The branch keeps its names.
class OptionalBranch final : public Layer {
 public:
  OptionalBranch(Graph branch, double final_rate, bool drops_samples)
      : rate(final_rate), branch_(std::move(branch)), final_rate_(final_rate), drops_samples_(drops_samples) {}

  std::string kind() const override { return "stochastic_depth"; }
  std::vector<Child> children() const override { return {{"", &branch_}}; }

  Tensors forward(const Tensors& inputs, const Context& context) override {
    // All that is trained may lie in skipped branches, and backward still needs somewhere to go.
    if (context.mode == Mode::train && is_skipped) {
      return {inputs[1].requires_grad() ? inputs[1] : inputs[1].detach().requires_grad_()};
    }
    const Tensor change = branch_.forward({inputs[0]}, context)[0];
    if (context.mode == Mode::eval) return {inputs[1].add(change, 1 - rate)};
    if (!drops_samples_) return {inputs[1].add(change)};
    return {
        inputs[1].addcmul(change, kernels::dropout_mask({change.size(0), 1, 1, 1}, context.key, rate, change.device())
                                      .gt(0)
                                      .to(change.options()))};
  }

  /// Evaluation's factor moves into the last batch norm, which leaves an ordinary block.
  void fold() override {
    const auto& norm =
        static_cast<const BatchNorm&>(*std::ranges::find(branch_.steps, "bn3", &Graph::Step::name)->layer);
    for (const Tensor& tensor : {norm.state.weight, norm.state.bias}) tensor.tensor_data().mul_(1 - rate);
    rate = 0;
  }

  double final_rate() const { return final_rate_; }

  double rate;
  bool is_skipped = false;

 private:
  mutable Graph branch_;
  double final_rate_;
  bool drops_samples_;
};

bool is_bottleneck(const Graph* block) {
  return block != nullptr && std::ranges::count(block->steps, "bn3", &Graph::Step::name) > 0 &&
         block->steps.back().name == "relu" && block->readers_of("add") == 1;
}

void make_optional(Graph& block, double rate, bool drops_samples) {
  const auto is_outside = [](const Graph::Step& step) {
    return step.name.starts_with("downsample") || step.name == "add";
  };
  const auto end = std::ranges::find_if(block.steps, is_outside);
  Graph branch;
  branch.steps.assign(std::make_move_iterator(block.steps.begin()), std::make_move_iterator(end));
  block.steps.erase(block.steps.begin(), end);
  Graph::Step& sum = *std::ranges::find(block.steps, "add", &Graph::Step::name);
  branch.outputs = {std::exchange(sum.inputs[0], "input")};
  sum.name.clear();
  sum.layer = std::make_unique<OptionalBranch>(std::move(branch), rate, drops_samples);
}

struct StochasticDepth final : AlgorithmHparams {
  static constexpr std::string_view key = "stochastic_depth";
  static constexpr std::string_view summary = "Skips the bottleneck blocks of a ResNet at random.";

  std::string target_layer_name = "ResNetBottleneck";
  StochasticMethod stochastic_method = StochasticMethod::block;
  double drop_rate = 0.2;
  DropDistribution drop_distribution = DropDistribution::linear;
  bool use_same_gpu_seed = true;
  Time drop_warmup = 0_dur;

  void describe(Fields& f) override {
    f("target_layer_name", target_layer_name, "Must be ResNetBottleneck.");
    f("stochastic_method", stochastic_method,
      "Skip a block for a whole microbatch, which saves its work, or for single samples.");
    f("drop_rate", drop_rate, "How often.", {.min = 0, .below = 1});
    f("drop_distribution", drop_distribution, "With linear, block i of n has i / n of the rate.");
    f("use_same_gpu_seed", use_same_gpu_seed, "All ranks skip the same blocks.");
    f("drop_warmup", drop_warmup, "The rate grows from 0 over this share of the run.");
  }

  void resolve(Checker& check) override {
    if (target_layer_name != "ResNetBottleneck") {
      check.fail("target_layer_name", "only ResNetBottleneck can be skipped; write that");
    }
    if (drop_warmup.unit != Unit::duration) check.fail("drop_warmup", "is a share of the run; write it like 0.1dur");
    if (drop_warmup.amount > 0 && drops_samples()) {
      check.fail("drop_warmup", "is for stochastic_method: block; remove one of them");
    }
  }

  bool drops_samples() const { return stochastic_method == StochasticMethod::sample; }
  std::string_view conflict_with_synced_norms() const override {
    return use_same_gpu_seed || drops_samples()
               ? ""
               : "under sync_batch_norm all ranks must skip the same blocks; set use_same_gpu_seed: true";
  }
  bool goes_first() const override { return true; }
  bool leaves_parameters_unused() const override { return !drops_samples(); }

  void rewrite(Model& model, RandomKey /*key*/) const override {
    std::vector<Graph*> blocks;
    for (const Site& site : surgery_sites(model)) {
      if (is_bottleneck(site.as<Graph>())) blocks.push_back(site.as<Graph>());
    }
    for (double number = 1; Graph* block : blocks) {
      make_optional(
          *block,
          drop_rate *
              (drop_distribution == DropDistribution::linear ? number++ / static_cast<double>(blocks.size()) : 1),
          drops_samples());
    }
    note_surgery(model, "stochastic_depth/num_stochastic_layers", std::ssize(blocks));
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override;
};

class BlockSkipper final : public Algorithm {
 public:
  BlockSkipper(const StochasticDepth& settings, const AlgorithmSite& site) : settings_(settings), key_(site.key) {
    for (const Child& child : all_layers(*site.state.model.root)) {
      if (auto* branch = dynamic_cast<OptionalBranch*>(child.layer)) branches_.push_back(branch);
    }
  }

  void apply(Event event, State& state) override {
    if (event == Event::fit_start || event == Event::batch_start || event == Event::eval_start) {
      const double warmup = settings_.drop_warmup.amount;
      const double share = state.elapsed_duration() < warmup ? state.elapsed_duration() / warmup : 1;
      for (OptionalBranch* branch : branches_) branch->rate = share * branch->final_rate();
      if (warmup > 0 && event == Event::batch_start) {
        state.notes.emplace_back("stochastic_depth/drop_rate", share * settings_.drop_rate);
      }
    } else if (event == Event::before_forward) {
      Draws draws(key_.with(state.clock.batch)
                      .with(state.microbatch.index)
                      .with(settings_.use_same_gpu_seed ? 0 : state.data_rank));
      for (OptionalBranch* branch : branches_) branch->is_skipped = draws.uniform() < branch->rate;
    } else if (event == Event::after_backward && !settings_.use_same_gpu_seed && state.data_ranks > 1) {
      // Ranks sum the same list of gradients, whatever each has skipped.
      for (const StoreEntry& entry : state.tensors) {
        if (entry.tensor.requires_grad() && !entry.tensor.grad().defined()) {
          entry.tensor.mutable_grad() = at::zeros_like(entry.tensor.tensor_data());
        }
      }
    }
  }

 private:
  const StochasticDepth& settings_;
  RandomKey key_;
  std::vector<OptionalBranch*> branches_;
};

std::unique_ptr<Algorithm> StochasticDepth::build(const AlgorithmSite& site) const {
  if (drops_samples()) return nullptr;
  if (site.is_pipelined) throw BadKey("stochastic_method", "a pipeline's stages cannot skip blocks; write sample");
  return std::make_unique<BlockSkipper>(*this, site);
}

}  // namespace

Kind algorithms::stochastic_depth() { return kind<StochasticDepth>(); }

}  // namespace trainctl
