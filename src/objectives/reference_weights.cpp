#include "objectives/reference_weights.h"

#include <c10/util/ScopeExit.h>

#include "core/state.h"

namespace trainctl {

class ReferenceWeights::Keeper final : public Algorithm {
 public:
  explicit Keeper(std::vector<Pair>& pairs) : pairs_(pairs) {}

  void begin(State& state) override {
    for (const StoreEntry& entry : state.tensors) {
      if (entry.tensor.requires_grad()) {
        pairs_.push_back({entry.name, entry.tensor, zeros_for(entry.tensor, entry.held_shape())});
      }
    }
  }

  /// By then `load_path` has been read.
  void apply(Event event, State& /*state*/) override {
    if (event != Event::fit_start || std::exchange(is_taken_, true)) return;
    for (const Pair& pair : pairs_) pair.reference.copy_(pair.own.tensor_data());
  }

  NamedTensors tensors() const override {
    NamedTensors all;
    for (const Pair& pair : pairs_) all[pair.name] = pair.reference;
    return all;
  }

  Numbers save() const override { return {{"has_reference", is_taken_ ? 1 : 0}}; }
  void load(const Numbers& saved) override { is_taken_ = saved.at("has_reference") != 0; }

 private:
  std::vector<Pair>& pairs_;
  bool is_taken_ = false;
};

std::unique_ptr<Algorithm> ReferenceWeights::keeper() { return std::make_unique<Keeper>(pairs_); }

void ReferenceWeights::apply_during(const std::function<void()>& pass) const {
  const auto point_at = [](const Tensor& own, const Tensor& values) {
    own.set_data(values);
    own.unsafeGetTensorImpl()->bump_version();  // A layer's copy of its weight in a lower type goes by this.
  };
  std::vector<Tensor> trained;
  trained.reserve(pairs_.size());
  const auto restore = c10::make_scope_exit([&] {
    for (std::size_t i = 0; i < trained.size(); ++i) point_at(pairs_[i].own, trained[i]);
  });
  for (const Pair& pair : pairs_) {
    trained.push_back(pair.own.tensor_data());
    point_at(pair.own, pair.reference);
  }
  pass();
}

}  // namespace trainctl
