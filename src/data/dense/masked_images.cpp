#include "data/dense/masked_images.h"

#include <ATen/ops/empty.h>

#include <mutex>

#include "base/error.h"
#include "base/machine.h"
#include "data/dense/dense_data.h"
#include "data/dense/mask_survey.h"
#include "data/image/image_files.h"
#include "io/files/digest.h"
#include "kernels/cpu/memory.h"

namespace trainctl {

namespace {

Tensor classes_in_mask(const StoredMask& mask, const std::string& place, const MaskValues& values) {
  Tensor classes = at::empty({mask.height, mask.width}, at::kShort);
  try {
    values.write_classes(mask, classes.data_ptr<std::int16_t>());
  } catch (const BadImage& error) {
    throw Error(ExitCode::bad_data, place, ": ", error.what(), "; correct the mask");
  }
  return classes;
}

class MaskedImages final : public Dataset {
 public:
  explicit MaskedImages(MaskedFiles files)
      : files_(std::move(files)),
        info_(files_.images->info()),
        values_(std::make_shared<const MaskValues>(MaskValues::noted_in(files_.target))),
        kept_(files_.pairs.size()) {
    info_.target = files_.target;
  }

  std::int64_t size() const override { return std::ssize(files_.pairs); }
  const DataInfo& info() const override { return info_; }
  std::string origin(std::int64_t index) const override { return files_.images->origin(index); }
  std::int64_t label(std::int64_t index) const override {
    return files_.rarest_classes.empty() ? 0 : files_.rarest_classes.at(static_cast<std::size_t>(index));
  }

  DataIdentity identify() const override {
    DataIdentity identity = files_.images->identify();
    identity.targets = files_.mask_hashes;
    for (std::size_t index = 0; index < files_.mask_hashes.size(); ++index) {
      if (files_.is_blank[index]) continue;
      identity.keys[index].parts[SampleKey::coarse_part] =
          key_of_name_and_target(files_.pairs[index].image, files_.mask_hashes[index]);
    }
    while (identity.targets.size() < files_.pairs.size()) {
      identity.targets.push_back(xxh3_bits(FileSample::of(files_.pairs[identity.targets.size()].mask, 2, 2048).bytes));
    }
    identity.fingerprint = hex(hash_of_samples(identity));
    return identity;
  }

  std::shared_ptr<const Dataset> fitted_on(std::span<const std::int64_t> indices) const override {
    MaskedFiles files = files_;
    files.images = std::static_pointer_cast<const ImageFiles>(files_.images->fitted_on(indices));
    return files.images ? masked_images(std::move(files)) : nullptr;
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch = empty_masked_batch(info_, std::ssize(indices));
    for (std::int64_t position = 0; const std::int64_t index : indices) {
      const std::shared_ptr<const MaskedImage> sample = decoded(static_cast<std::size_t>(index));
      sample->write(batch, position++, info_, files_.augmentation,
                    augmentation ? std::optional(augmentation->with(index)) : std::nullopt);
      if (augmentation || files_.scores_resized) continue;
      const MaskPair& pair = files_.pairs.at(static_cast<std::size_t>(index));
      WholeImage whole = whole_image(pair.image, sample->image.box.width, sample->image.box.height, info_);
      whole.read_mask = [pair, values = values_] {
        return classes_in_mask(read_mask(pair), pair.mask, *values).unsqueeze(0);
      };
      batch.images.push_back(std::move(whole));
    }
    return batch;
  }

 private:
  /// A tile costs far less than decoding its image, so tiled images are kept, in up to an eighth of the memory.
  std::shared_ptr<const MaskedImage> decoded(std::size_t index) const {
    if (const std::scoped_lock lock(mutex_); kept_.at(index)) return kept_[index];
    const MaskPair& pair = files_.pairs[index];
    auto sample =
        std::make_shared<const MaskedImage>(read_whole_image(pair.image, info_), read_mask(pair), pair.mask, *values_);
    const std::int64_t bytes = sample->classes.numel() * (2 + (3 * sample->image.bit_depth / 8));
    const std::scoped_lock lock(mutex_);
    if (info_.resize == ImageResize::tiles && !kept_[index] &&
        std::cmp_less(8 * (kept_bytes_ + bytes), memory_size())) {
      kept_[index] = sample;
      kept_bytes_ += bytes;
    }
    return sample;
  }

  MaskedFiles files_;
  DataInfo info_;
  std::shared_ptr<const MaskValues> values_;
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const MaskedImage>> kept_;
  mutable std::int64_t kept_bytes_ = 0;
};

}  // namespace

MaskedImage::MaskedImage(Image decoded, std::string_view mask, const std::string& mask_place, const MaskValues& values)
    : MaskedImage(std::move(decoded), read_mask(mask, mask_place), mask_place, values) {}

MaskedImage::MaskedImage(Image decoded, const StoredMask& mask, const std::string& mask_place, const MaskValues& values)
    : image(std::move(decoded)), classes(classes_in_mask(mask, mask_place, values)) {
  if (classes.size(0) == image.box.height && classes.size(1) == image.box.width) return;
  throw Error(ExitCode::bad_data, mask_place, ": is ", classes.size(1), " by ", classes.size(0),
              " pixels, but its image is ", image.box.width, " by ", image.box.height, "; give them one size");
}

void MaskedImage::write(Batch& batch, std::int64_t position, const DataInfo& info, const MaskAugmentation& augmentation,
                        std::optional<RandomKey> key) const {
  const ImageView view = key ? augmentation.draw_view(classes, info, key->with("view"))
                             : whole_view(image.box.width, image.box.height, info);
  const ColourJitter jitter = key ? augmentation.draw_jitter(key->with("jitter")) : ColourJitter();
  paint_image(image, view, info, jitter, key, kernels::floats(batch.inputs[0][position]));
  const Tensor mask = mask_in_view(classes, view, info);
  std::copy_n(mask.const_data_ptr<std::int64_t>(), mask.numel(), batch.targets[position].data_ptr<std::int64_t>());
}

Batch empty_masked_batch(const DataInfo& info, std::int64_t count) {
  return {.inputs = {empty_samples(info, count)},
          .targets = at::empty({count, info.input_shape[1], info.input_shape[2]}, at::kLong)};
}

std::shared_ptr<const Dataset> masked_images(MaskedFiles files) {
  return std::make_shared<MaskedImages>(std::move(files));
}

}  // namespace trainctl
