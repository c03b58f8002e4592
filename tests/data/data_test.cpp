#include <ATen/ops/constant_pad_nd.h>

#include <latch>
#include <numeric>
#include <set>

#include "data/image/byte_images.h"
#include "data/loading/loader.h"
#include "data/split/holdout.h"
#include "support/support.h"
#include "support/tensors.h"

namespace trainctl::test {
namespace {

/// Images of 6 by 6 pixels whose label is their index.
std::shared_ptr<ByteImages> numbered_images(std::int64_t count) {
  std::vector<std::int64_t> labels(static_cast<std::size_t>(count));
  std::iota(labels.begin(), labels.end(), 0);
  std::string pixels(labels.size() * 72, 0);
  std::iota(pixels.begin(), pixels.end(), 1);
  return std::make_shared<ByteImages>(DataInfo{.input_shape = {2, 6, 6}, .target = {.num_classes = count}}, pixels,
                                      labels, 2);
}

LoaderHparams with_workers(std::int64_t workers, std::int64_t prefetch = 2) {
  LoaderHparams settings;
  settings.num_workers = workers;
  settings.prefetch_factor = prefetch;
  return settings;
}

std::vector<std::int64_t> epoch_order(Loader& loader, std::int64_t epoch) {
  std::vector<std::int64_t> order;
  while (loader.has_batch_at(std::ssize(order))) {
    const Tensor targets = loader.fetch(epoch, std::ssize(order)).targets;
    order.insert(order.end(), targets.data_ptr<std::int64_t>(), targets.data_ptr<std::int64_t>() + targets.numel());
  }
  return order;
}

struct Faulty final : Dataset {
  std::function<void()> fault;
  DataInfo about;

  std::int64_t size() const override { return 4; }
  const DataInfo& info() const override { return about; }
  DataIdentity identify() const override { return {}; }
  std::int64_t label(std::int64_t /*index*/) const override { return 0; }
  Batch gather(std::span<const std::int64_t> /*indices*/, std::optional<RandomKey> /*augmentation*/) const override {
    fault();
    return {};
  }
};

}  // namespace

TEST_CASE("an epoch has every sample once, in an order that the seed and the epoch decide") {
  const auto order = [](std::int64_t seed, std::int64_t epoch) {
    Loader loader(numbered_images(101), {.batch_size = 8, .shuffle = true, .key = RandomKey(seed)}, with_workers(2));
    return epoch_order(loader, epoch);
  };
  const auto first = order(1, 0);
  CHECK(first.size() == 101);
  CHECK(std::set(first.begin(), first.end()).size() == 101);
  CHECK(first == order(1, 0));
  CHECK(first != order(1, 1));
  CHECK(first != order(2, 0));
}

TEST_CASE("drop_last and a subset shorten the epoch") {
  Loader dropping(numbered_images(101), {.batch_size = 8, .drop_last = true, .max_batches = 50}, with_workers(0));
  CHECK(epoch_order(dropping, 0).size() == 96);
  Loader subset(numbered_images(101), {.batch_size = 8, .max_batches = 3}, with_workers(1, 1));
  CHECK(epoch_order(subset, 0).size() == 24);
}

TEST_CASE("a batch is the same after any seek, with any number of workers") {
  const Sampling sampling{.batch_size = 8, .shuffle = true, .augment = true, .key = RandomKey(1)};
  for (const std::int64_t workers : {1, 3, 8}) {
    Loader threaded(numbered_images(101), sampling, with_workers(workers, workers));
    std::int64_t epoch = 0;
    std::int64_t batch = 0;
    for (std::int64_t i = 0; i < 100; ++i) {
      const RandomKey draw = RandomKey(workers).with(i);
      if (draw.below(0, 8) == 0) epoch = draw.below(1, 3);
      batch = draw.below(2, 4) == 0 ? draw.below(3, 13) : (batch + 1) % 13;
      const Batch expected = Loader(numbered_images(101), sampling, with_workers(0)).fetch(epoch, 8 * batch);
      REQUIRE(threaded.fetch(epoch, 8 * batch).inputs[0].equal(expected.inputs[0]));
    }
  }
}

TEST_CASE("augmentation gives every crop of the padded image, mirrored or not, and nothing else") {
  const auto images = numbered_images(1);
  const std::array<std::int64_t, 1> first = {0};
  const Tensor padded = at::constant_pad_nd(images->gather(first, std::nullopt).inputs[0], {2, 2, 2, 2});
  std::vector<Tensor> crops;
  for (std::int64_t i = 0; i < 25; ++i) {
    crops.push_back(padded.narrow(2, i / 5, 6).narrow(3, i % 5, 6));
    crops.push_back(crops.back().flip(3));
  }
  std::set<std::ptrdiff_t> seen;
  for (std::int64_t seed = 0; seed < 600; ++seed) {
    const Tensor image = images->gather(first, RandomKey(seed)).inputs[0];
    const auto crop = std::ranges::find_if(crops, [&](const Tensor& one) { return one.equal(image); });
    REQUIRE(crop != crops.end());
    seen.insert(crop - crops.begin());
  }
  CHECK(seen.size() == crops.size());
}

TEST_CASE("a worker's error reaches the loop") {
  const auto dataset = std::make_shared<Faulty>();
  dataset->fault = [] { throw Error(ExitCode::bad_data, "broken sample"); };
  CHECK_THROWS_WITH(Loader(dataset, {}, with_workers(2)).fetch(0, 0), "broken sample");
}

TEST_CASE("a stuck worker trips the timeout, and does not hold up the exit") {
  const auto release = std::make_shared<std::latch>(1);
  const auto dataset = std::make_shared<Faulty>();
  dataset->fault = [release] { release->wait(); };
  LoaderHparams settings = with_workers(1);
  settings.timeout = 0.01;
  CHECK(code_of([&] { Loader(dataset, {}, settings).fetch(0, 0); }) == ExitCode::environment);
  release->count_down();
}

TEST_CASE("held-out samples are stratified, and apart from the rest") {
  const DatasetPtr digits = entry<DatasetHparams>("digits", "{}")->open({});
  const DatasetPtr held_out = hold_out(digits, {.settings = {.fraction = 0.2}, .seed = 1}).held_out;
  CHECK(held_out->size() == std::llround(0.2 * static_cast<double>(digits->size())));
  std::map<std::int64_t, double> surplus;
  for (std::int64_t i = 0; i < digits->size(); ++i) surplus[digits->label(i)] -= 0.2;
  for (std::int64_t i = 0; i < held_out->size(); ++i) ++surplus[held_out->label(i)];
  for (const auto& [label, samples] : surplus) CHECK(std::abs(samples) <= 1);

  const Holdout numbered = hold_out(numbered_images(50), {.settings = {.fraction = 0.3}, .seed = 1});
  std::multiset<std::int64_t> all;
  for (const DatasetPtr& part : {numbered.kept, numbered.held_out}) {
    for (std::int64_t i = 0; i < part->size(); ++i) all.insert(part->label(i));
  }
  CHECK(all.size() == 50);
  CHECK(std::set(all.begin(), all.end()).size() == 50);
}

TEST_CASE("synthetic samples are standard normal, and repeat after the unique ones") {
  const DatasetPtr dataset =
      entry<DatasetHparams>("cifar10", "{use_synthetic: true, synthetic_num_unique_samples: 30}")->open({});
  CHECK(dataset->size() == 50'000);
  std::vector<std::int64_t> indices(60);
  std::iota(indices.begin(), indices.end(), 0);
  const Batch batch = dataset->gather(indices, RandomKey(1));
  CHECK(batch.slice(0, 30).inputs[0].equal(batch.slice(30, 60).inputs[0]));
  CHECK(batch.slice(0, 30).targets.equal(batch.slice(30, 60).targets));
  CHECK_THAT(batch.inputs[0].mean().item<double>(), WithinAbs(0, 0.015));
  CHECK_THAT(batch.inputs[0].square().mean().item<double>(), WithinAbs(1, 0.02));
  CHECK_THAT(batch.inputs[0].pow(4).mean().item<double>(), WithinAbs(3, 0.15));
}

}  // namespace trainctl::test
