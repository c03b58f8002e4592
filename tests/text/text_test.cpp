#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>
#include <set>

#include "base/permutation.h"
#include "data/text/synthetic_text.h"
#include "data/text/text_info.h"
#include "inference/token_sampling.h"
#include "text/tokenizer/tokenizer.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

using Catch::Matchers::WithinAbs;

/// How often each token comes over draws that are spread evenly.
std::vector<double> shares(const std::vector<double>& probabilities, const SamplingSettings& settings) {
  constexpr int draws = 10'000;
  std::vector<float> scores(probabilities.size());
  std::ranges::transform(probabilities, scores.begin(), [](double probability) { return std::log(probability) + 50; });
  std::vector<double> counts(scores.size());
  for (int draw = 0; draw < draws; ++draw) {
    counts.at(static_cast<std::size_t>(sample_token(scores, settings, (draw + 0.5) / draws))) += 1.0 / draws;
  }
  return counts;
}

void check_shares(const SamplingSettings& settings, const std::vector<double>& weights) {
  const std::vector<double> seen = shares({0.1, 0.4, 0.2, 0.3}, settings);
  const double total = weights[0] + weights[1] + weights[2] + weights[3];
  for (std::size_t token = 0; token < seen.size(); ++token) {
    CHECK_THAT(seen[token], WithinAbs(weights[token] / total, 1e-3));
  }
}

}  // namespace

TEST_CASE("tokens are sampled by their probabilities after temperature, top-k and top-p") {
  check_shares({}, {1, 4, 2, 3});
  check_shares({.temperature = 0.5}, {1, 16, 4, 9});
  check_shares({.temperature = 0}, {0, 1, 0, 0});
  check_shares({.top_k = 3}, {0, 4, 2, 3});
  check_shares({.top_k = 9}, {1, 4, 2, 3});
  check_shares({.top_p = 0.69}, {0, 4, 0, 3});
  check_shares({.top_p = 0.71}, {0, 4, 2, 3});
  check_shares({.top_k = 2, .top_p = 0.5}, {0, 1, 0, 0});
}

TEST_CASE("a permutation visits every index once, and any of them may come first") {
  for (const std::int64_t size : {1, 2, 3, 16, 17, 1000}) {
    const Permutation order(size, RandomKey(size));
    std::set<std::int64_t> seen;
    for (std::int64_t position = 0; position < size; ++position) seen.insert(order(position));
    CHECK(std::ssize(seen) == size);
    CHECK(*seen.rbegin() == size - 1);
  }
  std::array<double, 10> firsts{};
  for (std::int64_t seed = 0; seed < 10'000; ++seed) {
    ++firsts.at(static_cast<std::size_t>(Permutation(10, RandomKey(seed))(0)));
  }
  for (const double count : firsts) CHECK_THAT(count, WithinAbs(1000, 150));
}

TEST_CASE("of the tokens chosen for masking, eight in ten are masked, one is replaced and one stays") {
  const DataInfo info = text_info({.targets = TargetKind::masked_tokens, .length = 20'000, .is_synthetic = true}, {});
  const std::vector<std::int64_t> indices = {0, 1, 2, 3};
  const Tensor original = make_synthetic_text(info, {}, 4, 4, "train")->gather(indices, std::nullopt).inputs[0];
  const Batch batch =
      make_synthetic_text(info, {.mask_probability = 0.2}, 4, 4, "train")->gather(indices, RandomKey(1));
  const Tensor chosen = batch.targets.ne(ignored_target);
  const Tensor given = batch.inputs[0].masked_select(chosen);
  const auto share = [](const Tensor& holds) { return holds.to(at::kDouble).mean().item<double>(); };

  CHECK_THAT(share(chosen), WithinAbs(0.2, 0.01));
  CHECK_THAT(share(given.eq(info.text.tokenizer->special().mask.value())), WithinAbs(0.8, 0.015));
  CHECK_THAT(share(given.eq(original.masked_select(chosen))), WithinAbs(0.1, 0.015));
  CHECK(batch.targets.masked_select(chosen).equal(original.masked_select(chosen)));
  CHECK(batch.inputs[0].masked_select(chosen.logical_not()).equal(original.masked_select(chosen.logical_not())));
  CHECK(share(chosen.select(1, 0).logical_or(chosen.select(1, -1))) == 0);
}

TEST_CASE("a character is held back until all its bytes have come") {
  std::string bytes = "a\xff\xe6\x97";
  CHECK(take_characters(bytes, false) == "a\ufffd");
  bytes += "\xa5\xe6";
  CHECK(take_characters(bytes, false) == "\u65e5");
  CHECK(take_characters(bytes, true) == "\ufffd");
}

TEST_CASE("a decoder says whether it drops the first space of a text") {
  const auto strips = [](const std::string& decoder) {
    const std::string stages = R"({"model": {"vocab": {"a": 0}, "merges": []}, "decoder": )" + decoder + '}';
    return Tokenizer({{"tokenizer.json", stages}}, "test").strips_leading_space();
  };
  CHECK(strips(R"({"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"})"));
  CHECK(strips(R"({"type": "Sequence",
                   "decoders": [{"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]})"));
  CHECK_FALSE(strips(R"({"type": "Metaspace", "replacement": "_", "prepend_scheme": "never"})"));
  CHECK_FALSE(strips(R"({"type": "ByteLevel"})"));
}

}  // namespace trainctl
