#include "kernels/update.h"
#include "support/twins.h"

namespace trainctl::test {

using namespace kernels;

TEST_CASE("fused updates match their twins over odd sizes") {
  const OnlyTarget target(GENERATE(from_range(hwy::SupportedAndGeneratedTargets())));
  const Decay decay{0.1, 0.99};
  const std::vector<std::pair<UpdateRule, int>> rules = {{SgdRule{decay, 0.1}, 0},
                                                         {SgdRule{decay, 0.1, 0.9, 1, true}, 1},
                                                         {AdamRule{decay, 0.9, 0.99, 0.1, 2, 1e-3}, 2},
                                                         {AdamRule{decay, 0.9, 0.5, 0.1, 2, 1e-3}, 3},
                                                         {RmsPropRule{decay, 0.1, 0.9, 1e-3}, 1},
                                                         {RmsPropRule{decay, 0.1, 0.9, 1e-3, 0.5}, 2},
                                                         {RmsPropRule{decay, 0.1, 0.9, 1e-3, 0.5, true}, 3}};
  Draws draw(1);
  std::vector<Update> tuned;
  std::vector<Update> plain;
  std::vector<Update> library;
  for (const auto& [rule, slots] : rules) {
    for (const std::int64_t size : {1, 17, 40'003}) {
      const Update& update = tuned.emplace_back(draw.tensor({size}), draw.tensor({size}), Tensors(), rule);
      plain.push_back({update.weights.to(at::kDouble), update.grad.to(at::kDouble), {}, rule});
      for (int slot = 0; slot < slots; ++slot) {
        plain.back().slots.push_back(
            tuned.back()
                .slots.emplace_back(draw.tensor({size}).sigmoid().div(slot + 1).add(slot == 0 ? 1 : 0))
                .to(at::kDouble));
      }
    }
  }
  for (const Update& update : tuned) {
    Update& copy = library.emplace_back(update.weights.clone(), update.grad.clone(), Tensors(), update.rule);
    for (const Tensor& slot : update.slots) copy.slots.push_back(slot.clone());
  }
  const Tensor half = tuned[0].weights.new_full({}, 0.5).to(at::kDouble);
  // One of the three first takes a skipped step, which must change nothing.
  const auto skipping = GENERATE(0, 1, 2);
  int turn = 0;
  for (const auto& [apply, updates] :
       {std::pair(&apply_updates, &tuned), {&apply_library_updates, &library}, {&plain_apply_updates, &plain}}) {
    if (turn++ == skipping) apply(*updates, {half, half.gt(0)});
    apply(*updates, {half, skipping == 0 ? Tensor() : half.lt(0)});
  }
  for (std::size_t i = 0; i < tuned.size(); ++i) {
    CAPTURE(i);
    CHECK(distance(tuned[i].weights, plain[i].weights) < 1e-6);
    CHECK(distance(library[i].weights, plain[i].weights) < 1e-6);
    for (std::size_t slot = 0; slot < tuned[i].slots.size(); ++slot) {
      CHECK(distance(tuned[i].slots[slot], plain[i].slots[slot]) < 1e-6);
      CHECK(distance(library[i].slots[slot], plain[i].slots[slot]) < 1e-6);
    }
  }
}

TEST_CASE("the gradient norm is finite exactly when every element is") {
  const OnlyTarget target(GENERATE(from_range(hwy::SupportedAndGeneratedTargets())));
  Draws draw(1);
  const std::vector<Tensor> tensors = {draw.tensor({3}).mul(1e30), draw.tensor({100'003}), draw.tensor({5, 7}).t()};
  CHECK_THAT(total_norm(tensors).item<double>(), WithinRel(plain_total_norm(tensors).item<double>(), 1e-12));
  CHECK_THAT(total_norm(std::span(tensors).subspan(1)).item<double>(),
             WithinRel(plain_total_norm(std::span(tensors).subspan(1)).item<double>(), 1e-12));
  CHECK(distance(library_total_norm(std::span(tensors).subspan(1)), plain_total_norm(std::span(tensors).subspan(1))) <
        1e-5);
  tensors[1].data_ptr<float>()[100'002] = std::numeric_limits<float>::infinity();
  CHECK_FALSE(std::isfinite(total_norm(tensors).item<double>()));
}

}  // namespace trainctl::test
