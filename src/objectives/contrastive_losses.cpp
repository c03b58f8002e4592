#include "objectives/contrastive_losses.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/empty.h>

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/device.h"
#include "data/embedding/text_batches.h"

namespace trainctl {
namespace {

class InBatchNegatives final : public WholeBatchLoss {
 public:
  explicit InBatchNegatives(double scale) : scale_(scale) {}

  /// A sample's class, or else its query again, and then its texts.
  Tensor keys_of(const Batch& batch) const override {
    const Tensor& texts = batch.side.at(text_keys);
    const auto classes = batch.side.find(class_keys);
    return at::cat({(classes != batch.side.end() ? classes->second : texts.select(1, 0)).unsqueeze(1), texts}, 1);
  }

  Tensor summed_loss_among(const Tensor& outputs, const Tensor& keys, std::int64_t begin,
                           std::int64_t end) const override {
    const Tensor queries = outputs.slice(0, begin, end).select(1, 0);
    const Tensor candidates = outputs.slice(1, 1).flatten(0, 1);
    const Tensor logits = queries.mm(candidates.t()).mul(scale_);
    const Tensor own = at::arange(begin, end).mul(outputs.size(1) - 1);
    return at::cross_entropy_loss(
        logits.masked_fill(to_device_of(false_negatives(keys, begin, end), logits), -HUGE_VAL),
        to_device_of(own, logits), {}, at::Reduction::Sum);
  }

 private:
  /// As [queries, candidates].
  static Tensor false_negatives(const Tensor& all_keys, std::int64_t begin, std::int64_t end) {
    const auto keys = all_keys.accessor<std::int64_t, 2>();
    const std::int64_t each = keys.size(1) - 2;
    std::unordered_map<std::int64_t, std::unordered_set<std::int64_t>> texts_of_group;
    for (std::int64_t sample = 0; sample < keys.size(0); ++sample) {
      texts_of_group[keys[sample][0]].insert({keys[sample][1], keys[sample][2]});
    }
    Tensor mask = at::empty({end - begin, keys.size(0) * each}, at::kBool);
    bool* out = mask.data_ptr<bool>();
    for (std::int64_t query = begin; query < end; ++query) {
      const std::unordered_set<std::int64_t>& matching = texts_of_group.at(keys[query][0]);
      for (std::int64_t candidate = 0; candidate < mask.size(1); ++candidate) {
        const std::int64_t text = keys[candidate / each][2 + (candidate % each)];
        *out++ = candidate != query * each && (text == 0 || matching.contains(text));
      }
    }
    return mask;
  }

  double scale_;
};

class Cosent final : public WholeBatchLoss {
 public:
  explicit Cosent(double scale) : scale_(scale) {}

  Tensor keys_of(const Batch& batch) const override {
    return batch.targets.to(at::kDouble).view(at::kLong).unsqueeze(1);
  }

  /// It is one number for the batch, of which each sample bears its share.
  Tensor summed_loss_among(const Tensor& outputs, const Tensor& keys, std::int64_t begin,
                           std::int64_t end) const override {
    const Tensor similarities = outputs.select(1, 0).mul(outputs.select(1, 1)).sum(1, true).mul(scale_);
    const Tensor scores = keys.view(at::kDouble);
    const Tensor is_unordered = to_device_of(scores.ge(scores.t()), outputs);
    const Tensor excess = similarities.sub(similarities.t()).masked_fill(is_unordered, -HUGE_VAL);
    return at::constant_pad_nd(excess.flatten(), {1, 0}).logsumexp(0).mul(end - begin);
  }

 private:
  double scale_;
};

}  // namespace

std::unique_ptr<WholeBatchLoss> in_batch_negatives_loss(double scale) {
  return std::make_unique<InBatchNegatives>(scale);
}
std::unique_ptr<WholeBatchLoss> cosent_loss(double scale) { return std::make_unique<Cosent>(scale); }

}  // namespace trainctl
