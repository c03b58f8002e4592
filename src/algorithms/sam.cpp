#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"
#include "core/snapshot.h"

namespace trainctl {
namespace {

struct Sam final : AlgorithmHparams {
  static constexpr std::string_view key = "sam";
  static constexpr std::string_view summary =
      "Takes the gradient a little uphill from the weights, to prefer flat minima. Such a step costs twice as much.";

  double rho = 0.05;
  double epsilon = 1e-12;
  std::int64_t interval = 1;

  void describe(Fields& f) override {
    f("rho", rho, "How far uphill.", {.min = 0});
    f("epsilon", epsilon, "Added to the gradient's norm.", {.above = 0});
    f("interval", interval, "Do it at every so many steps.", {.min = 1});
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override;
};

class SamOptimizer final : public Optimizer {
 public:
  SamOptimizer(const Sam& settings, State& state)
      : settings_(settings), state_(state), inner_(std::move(state.optimizer)) {}

  NamedTensors state() const override { return inner_->state(); }

  void step(double lr, const Gradients& gradients) override {
    if ((state_.clock.batch + 1) % settings_.interval != 0) {
      inner_->step(lr, gradients);
      return;
    }
    inner_->step(lr, [&] {
      state_.keeps_gradients_local = true;
      gradients();
      state_.keeps_gradients_local = false;
      const Tensor clipping = state_.grad_scale.defined() ? state_.grad_scale : state_.grad_norm.new_ones({});
      const Tensor factor = clipping.mul(settings_.rho).div(clipping.mul(state_.grad_norm).add(settings_.epsilon));
      std::vector<Tensor> moved;
      for (const StoreEntry& entry : state_.tensors) {
        if (entry.tensor.grad().defined()) moved.push_back(entry.tensor);
      }
      // Copies bring the weights back to the bit, where a subtraction would let ranks drift apart.
      const Snapshot originals(moved);
      for (const Tensor& weights : moved) weights.tensor_data().add_(weights.grad().mul(factor));
      StepGate gate = gradients();
      originals.restore();
      return gate;
    });
  }
  void uncount_step() override { inner_->uncount_step(); }

 private:
  const Sam& settings_;
  State& state_;
  std::unique_ptr<Optimizer> inner_;
};

struct SamWrapper final : Algorithm {
  explicit SamWrapper(const Sam& given) : settings(given) {}

  void begin(State& state) override { state.optimizer = std::make_unique<SamOptimizer>(settings, state); }
  void apply(Event /*event*/, State& /*state*/) override {}

  const Sam& settings;
};

std::unique_ptr<Algorithm> Sam::build(const AlgorithmSite& site) const {
  if (site.shards_gradients) {
    throw BadKey("", "needs all the gradients on each rank, which ZeRO stages 2 and 3 do not keep; use stage 1");
  }
  return std::make_unique<SamWrapper>(*this);
}

}  // namespace

Kind algorithms::sam() { return kind<Sam>(); }

}  // namespace trainctl
