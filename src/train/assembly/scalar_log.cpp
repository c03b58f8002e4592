#include "train/assembly/scalar_log.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "core/autocast.h"
#include "core/state.h"
#include "distributed/comm/collectives.h"

namespace trainctl {
namespace {

class ScalarLog final : public Algorithm {
 public:
  explicit ScalarLog(std::vector<std::string> names) : names_(std::move(names)) {}

  void apply(Event event, State& state) override {
    if (event == Event::batch_start) passes_ = 0;
    if (event == Event::before_train_batch) ++passes_;
    // As with the loss, a step that computes its gradients twice logs the first pass.
    if (event == Event::after_loss && passes_ == 1) add(state);
    if (event == Event::batch_end) publish(state);
  }

 private:
  void add(const State& state) {
    const Microbatch& part = state.microbatch;
    if (part.index == 0) sums_.reset();  // A step starts again if it runs out of memory.
    if (part.batch.is_padding) return;
    const at::NoGradGuard no_grad;
    const NoAutocast exact;
    Tensors values = state.model.scalars(part.outputs, part.batch);
    for (Tensor& value : values) value = value.to(state.model.device, at::kDouble);
    values.push_back(values[0].new_ones({}));
    const Tensor weighted = at::stack(values).mul(part.batch.size());
    sums_ = sums_.defined() ? sums_.add(weighted) : weighted;
  }

  void publish(State& state) {
    const std::int64_t count = std::ssize(names_);
    const Tensor own = sums_.defined() ? std::exchange(sums_, {}).cpu() : at::zeros({count + 1}, at::kDouble);
    const Tensor all = dist::all_reduce_sum_nograd(own);
    const auto sums = all.accessor<double, 1>();
    for (std::int64_t place = 0; const std::string& name : names_) {
      state.notes.emplace_back("loss/train/" + name, sums[place++] / sums[count]);
    }
  }

  std::vector<std::string> names_;
  Tensor sums_;  ///< The last counts the samples.
  int passes_ = 0;
};

}  // namespace

std::unique_ptr<Algorithm> scalar_log(std::vector<std::string> names) {
  return std::make_unique<ScalarLog>(std::move(names));
}

}  // namespace trainctl
