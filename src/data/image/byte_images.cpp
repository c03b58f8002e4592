#include "data/image/byte_images.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "base/text.h"
#include "io/files/digest.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vectorized.h"

namespace trainctl {
namespace {

TRAINCTL_VECTORIZED void to_floats(std::int64_t n, const char* __restrict bytes, float divisor, float mean,
                                   float inverse_std, float* __restrict out) {
#pragma omp simd
  for (std::int64_t i = 0; i < n; ++i) {
    out[i] = ((static_cast<float>(static_cast<std::uint8_t>(bytes[i])) / divisor) - mean) * inverse_std;
  }
}

void crop_and_mirror(const char* image, const DataInfo& info, std::int64_t padding, RandomKey key, std::string& out) {
  const std::int64_t height = info.input_shape[1];
  const std::int64_t width = info.input_shape[2];
  const std::int64_t rows = info.input_shape[0] * height;
  const std::int64_t down = key.below(0, (2 * padding) + 1) - padding;
  const std::int64_t right = key.below(1, (2 * padding) + 1) - padding;
  const bool mirrored = key.below(2, 2) == 1;
  out.assign(static_cast<std::size_t>(rows * width), 0);
  for (std::int64_t row = 0; row < rows; ++row) {
    if (const std::int64_t y = (row % height) + down; y < 0 || y >= height) continue;
    char* target = out.data() + (row * width);
    std::copy_n(image + ((row + down) * width) + std::max<std::int64_t>(right, 0), width - std::abs(right),
                target + std::max<std::int64_t>(-right, 0));
    if (mirrored) std::reverse(target, target + width);
  }
}

}  // namespace

Batch labelled_batch(const Dataset& dataset, std::span<const std::int64_t> indices) {
  std::vector<std::int64_t> shape = dataset.info().input_shape;
  shape.insert(shape.begin(), std::ssize(indices));
  Batch batch{.inputs = {kernels::empty_floats(shape)}, .targets = at::empty({shape[0]}, at::kLong)};
  std::ranges::transform(indices, batch.targets.data_ptr<std::int64_t>(),
                         [&](std::int64_t index) { return dataset.label(index); });
  return batch;
}

ByteImages::ByteImages(DataInfo info, std::string pixels, std::vector<std::int64_t> labels, std::int64_t crop_padding)
    : info_(std::move(info)), pixels_(std::move(pixels)), labels_(std::move(labels)), crop_padding_(crop_padding) {}

SampleKey key_of_bytes(std::string_view bytes) {
  const std::size_t half = bytes.size() / 2;
  return key_of_halves(xxh3_bits(bytes.substr(0, half)), xxh3_bits(bytes.substr(half)));
}

DataIdentity ByteImages::identify() const {
  DataIdentity identity{.targets = {labels_.begin(), labels_.end()}};
  const std::size_t image_size = pixels_.size() / std::max<std::size_t>(labels_.size(), 1);
  for (std::size_t index = 0; index < labels_.size(); ++index) {
    identity.keys.push_back(key_of_bytes(std::string_view(pixels_).substr(index * image_size, image_size)));
  }
  identity.fingerprint = hex(hash_of_samples(identity));
  return identity;
}

Batch ByteImages::gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const {
  Batch batch = labelled_batch(*this, indices);
  const std::int64_t sample_size = batch.inputs[0].stride(0);
  float* out = kernels::floats(batch.inputs[0]);
  for (std::size_t position = 0; position < indices.size(); ++position) {
    const std::int64_t index = indices[position];
    // Shuffled images come from main memory.
    const char* const later = pixels_.data() + (indices[std::min(position + 2, indices.size() - 1)] * sample_size);
    for (std::int64_t at = 0; at < sample_size; at += 64) __builtin_prefetch(later + at);
    write_byte_image(pixels_.data() + (index * sample_size), info_, crop_padding_,
                     augmentation ? std::optional(augmentation->with(index)) : std::nullopt, out);
    out += sample_size;
  }
  return batch;
}

void write_byte_image(const char* image, const DataInfo& info, std::int64_t crop_padding, std::optional<RandomKey> key,
                      float* out) {
  std::string augmented;
  if (key && crop_padding > 0) {
    crop_and_mirror(image, info, crop_padding, *key, augmented);
    image = augmented.data();
  }
  const std::int64_t plane = info.input_shape[1] * info.input_shape[2];
  for (std::size_t channel = 0; std::cmp_less(channel, info.input_shape[0]); ++channel, image += plane, out += plane) {
    const double mean = info.mean.empty() ? 0 : info.mean[channel];
    const double stddev = info.stddev.empty() ? 1 : info.stddev[channel];
    to_floats(plane, image, static_cast<float>(info.divisor), static_cast<float>(mean), static_cast<float>(1 / stddev),
              out);
  }
}

}  // namespace trainctl
