#include "distributed/comm/backward.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <torch/csrc/distributed/c10d/reducer.hpp>
#include <unordered_set>

namespace trainctl::dist {

namespace {

using torch::autograd::variable_list;

struct AfterGradient final : torch::autograd::FunctionPostHook {
  explicit AfterGradient(std::function<void()> function) : action(std::move(function)) {}
  variable_list operator()(const variable_list& outputs, const variable_list& /*inputs*/) override {
    action();
    return outputs;
  }
  std::function<void()> action;
};

/// A Reducer notes the order of the gradients in every step until its buckets have been rebuilt from that. They never
/// are here, because they decide the order of the sums, and a resumed run must have the same.
struct FixedBucketReducer final : c10d::Reducer {
  template <class... Arguments>
  explicit FixedBucketReducer(Arguments... arguments) : Reducer(std::move(arguments)...) {
    has_rebuilt_bucket_ = true;
  }
};

/// Later LibTorch takes a list of bucket sizes too.
template <class... Arguments>
std::shared_ptr<c10d::Reducer> make_reducer(Arguments... arguments) {
  if constexpr (std::is_constructible_v<c10d::Reducer, Arguments...>) {
    return std::make_shared<FixedBucketReducer>(std::move(arguments)...);
  } else {
    return std::make_shared<FixedBucketReducer>(std::move(arguments)..., std::vector<std::int64_t>());
  }
}

}  // namespace

std::vector<Tensor> parameters_behind(const Tensor& loss, std::span<const Tensor> parameters) {
  std::unordered_set<const torch::autograd::Node*> reached;
  for (std::vector<const torch::autograd::Node*> open = {loss.grad_fn().get()}; !open.empty();) {
    const auto* node = open.back();
    open.pop_back();
    if (node == nullptr || !reached.insert(node).second) continue;
    for (const auto& edge : node->next_edges()) open.push_back(edge.function.get());
  }
  std::vector<Tensor> used;
  std::ranges::copy_if(parameters, std::back_inserter(used), [&](const Tensor& parameter) {
    return reached.contains(torch::autograd::impl::try_get_grad_accumulator(parameter).get());
  });
  return used;
}

DdpReducer::DdpReducer(const std::vector<Tensor>& parameters, const Group& group) {
  // Backward comes to the last parameters first.
  const std::vector<Tensor> last_first(parameters.rbegin(), parameters.rend());
  auto [buckets, limits] = c10d::compute_bucket_assignment_by_size(
      last_first, {c10d::kDefaultFirstBucketBytes, c10d::kDefaultBucketBytesCap});
  constexpr bool finds_unused = false;
  constexpr bool gradients_are_views = true;
  reducer_ = make_reducer(last_first, std::move(buckets),
                          c10::intrusive_ptr<c10d::ProcessGroup>::reclaim_copy(&group.process_group()),
                          std::vector<bool>(), c10d::kDefaultBucketBytesCap, finds_unused, gradients_are_views,
                          std::unordered_map<std::size_t, std::string>(), c10d::kDefaultFirstBucketBytes, false, false);
}

void DdpReducer::arm() const {
  reducer_->prepare_for_forward();
  reducer_->prepare_for_backward({});
}

std::shared_ptr<void> on_gradient(const Tensor& parameter, std::function<void()> action) {
  const auto accumulator = torch::autograd::impl::grad_accumulator(parameter);
  const auto key = accumulator->add_post_hook(std::make_unique<AfterGradient>(std::move(action)));
  return {accumulator.get(), [accumulator, key](void* /*same*/) { accumulator->del_post_hook(key); }};
}

void backward_from(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients) {
  torch::autograd::backward(outputs, gradients);
}

}  // namespace trainctl::dist
