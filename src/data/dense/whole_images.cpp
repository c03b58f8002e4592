#include "data/dense/whole_images.h"

#include "data/dense/dense_data.h"
#include "data/dense/image_view.h"
#include "data/dense/volume.h"
#include "data/image/image_files.h"
#include "kernels/cpu/memory.h"

namespace trainctl {

namespace {

class WholeImages final : public Dataset {
 public:
  WholeImages(std::vector<std::string> files, DataInfo info) : files_(std::move(files)), info_(std::move(info)) {}

  std::int64_t size() const override { return std::ssize(files_); }
  const DataInfo& info() const override { return info_; }
  DataIdentity identify() const override { return dense_image_files(files_, info_)->identify(); }
  std::int64_t label(std::int64_t /*index*/) const override { return 0; }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> /*augmentation*/) const override {
    Batch batch{.inputs = {empty_samples(info_, std::ssize(indices))}};
    for (const std::int64_t index : indices) {
      const std::string& file = files_.at(static_cast<std::size_t>(index));
      const Tensor sample = batch.inputs[0][std::ssize(batch.images)];
      if (!info_.takes_images()) {
        sample.copy_(batch.images.emplace_back(whole_volume(file, info_)).read_tiles()(0, 0, 0));
        continue;
      }
      const Image image = read_whole_image(file, info_);
      paint_image(image, whole_view(image.box.width, image.box.height, info_), info_, {}, std::nullopt,
                  kernels::floats(sample));
      batch.images.push_back(whole_image(file, image.box.width, image.box.height, info_));
    }
    return batch;
  }

 private:
  std::vector<std::string> files_;
  DataInfo info_;
};

}  // namespace

std::shared_ptr<const Dataset> unlabelled_whole_images(std::vector<std::string> files, const DataInfo& info) {
  return std::make_shared<WholeImages>(std::move(files), info);
}

}  // namespace trainctl
