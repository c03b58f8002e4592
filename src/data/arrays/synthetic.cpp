#include "data/arrays/synthetic.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "base/machine.h"
#include "config/checker.h"
#include "data/image/byte_images.h"
#include "kernels/cpu/threads.h"

namespace trainctl {
namespace {

class SyntheticDataset final : public Dataset {
 public:
  explicit SyntheticDataset(SyntheticSpec spec)
      : spec_(std::move(spec)), key_(RandomKey().with(spec_.is_train ? "train" : "test")) {
    double floats = 1;
    for (const std::int64_t length : spec_.info.input_shape) floats *= static_cast<double>(length);
    require_memory(4 * floats, "one synthetic sample", "make its shape smaller");
    sample_size_ = static_cast<std::int64_t>(floats);

    constexpr double most_floats_kept = 64e6;
    if (floats * static_cast<double>(spec_.unique_samples) > most_floats_kept) return;
    kept_.resize(static_cast<std::size_t>(spec_.unique_samples * sample_size_));
    kernels::run_parts(kernels::parts_for(std::ssize(kept_)), spec_.unique_samples, [&](kernels::Part part) {
      for (std::int64_t sample = part.begin; sample < part.end; ++sample) {
        generate(sample, kept_.data() + (sample * sample_size_));
      }
    });
  }

  std::int64_t size() const override { return spec_.size; }
  const DataInfo& info() const override { return spec_.info; }
  DataIdentity identify() const override {
    const RandomKey all = key_.with(spec_.size).with(spec_.unique_samples).with(sample_size_);
    return {.fingerprint = hex(all.bits(spec_.info.target.num_classes)), .is_synthetic = true};
  }
  std::int64_t label(std::int64_t index) const override {
    return key_.below(index % spec_.unique_samples, spec_.info.target.num_classes);
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> /*augmentation*/) const override {
    Batch batch = labelled_batch(*this, indices);
    float* out = kernels::floats(batch.inputs[0]);
    for (const std::int64_t index : indices) {
      const std::int64_t sample = index % spec_.unique_samples;
      if (kept_.empty()) {
        generate(sample, out);
      } else {
        std::copy_n(kept_.data() + (sample * sample_size_), sample_size_, out);
      }
      out += sample_size_;
    }
    if (spec_.info.target.kind == TargetKind::masks) batch.targets = random_masks(indices);
    if (spec_.channels_last) batch.inputs[0] = batch.inputs[0].contiguous(at::MemoryFormat::ChannelsLast);
    return batch;
  }

 private:
  Tensor random_masks(std::span<const std::int64_t> indices) const {
    const TargetInfo& target = spec_.info.target;
    Tensor masks = at::empty({std::ssize(indices), target.shape[0], target.shape[1]}, at::kLong);
    auto* out = masks.data_ptr<std::int64_t>();
    for (const std::int64_t index : indices) {
      const RandomKey key = key_.with("masks").with(index % spec_.unique_samples);
      for (std::int64_t pixel = 0; pixel < masks.stride(0); ++pixel) *out++ = key.below(pixel, target.num_classes);
    }
    return masks;
  }

  void generate(std::int64_t sample, float* out) const {
    const RandomKey key = key_.with(sample);
    for (std::int64_t i = 0; i < sample_size_; ++i) out[i] = key.normal(i);
  }

  SyntheticSpec spec_;
  RandomKey key_;
  std::int64_t sample_size_ = 0;
  std::vector<float> kept_;
};

}  // namespace

DatasetPtr make_synthetic(SyntheticSpec spec) { return std::make_shared<SyntheticDataset>(std::move(spec)); }

void Synthetic::resolve(Checker& check) {
  if (shape.empty()) check.fail("shape", "is empty; write at least one length, such as [16]");
}

DatasetPtr Synthetic::open(const Opening& /*opening*/) const {
  return make_synthetic({{.input_shape = shape, .target = {.num_classes = num_classes}},
                         num_samples,
                         num_samples,
                         is_train.value_or(true)});
}

}  // namespace trainctl
