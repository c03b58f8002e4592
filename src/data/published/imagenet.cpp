#include "data/published/imagenet.h"

#include "data/image/image_folder.h"

namespace trainctl {

void ImageNetSizes::describe(Fields& f) {
  f("resize_size", resize_size,
    "Outside training, the shorter side is resized to this before the centre is cropped. -1 is 8/7 of crop_size.",
    {.min = -1, .max = 16384});
  f("crop_size", crop_size, "The side of a sample in pixels.", {.min = 1, .max = 16384});
}

void ImageNetSizes::resolve(Checker& check) const {
  if (resize_size != -1 && resize_size < crop_size) {
    check.fail("resize_size", "is less than crop_size; raise it, or write -1");
  }
}

ImageFolder ImageNetSizes::folder() const {
  ImageFolder images;
  images.crop_size = {{crop_size}};
  images.resize_size = resize_size > 0 ? resize_size : crop_size * 8 / 7;
  images.augmentation = imagenet_augmentation;
  return images;
}

void ImageNet::describe(Fields& f) {
  StandardSet::describe(f);
  sizes.describe(f);
  f("skip_bad", skip_bad, skip_bad_help);
  f("use_ffcv", use_ffcv, "Must be false: the images are decoded as they are.");
  f.refuse({"ffcv_dir", "ffcv_dest", "ffcv_write_dataset"}, "FFCV is not used; remove this key");
}

void ImageNet::resolve(Checker& check) {
  StandardSet::resolve(check);
  if (use_ffcv) check.fail("use_ffcv", "FFCV is not used, as the images are decoded as they are; write false");
  sizes.resolve(check);
}

DatasetPtr ImageNet::open_files(const Opening& opening) const {
  if (!opening.datadir) throw BadKey("datadir", "missing; name the folder that holds train and val");
  ImageFolder folder = sizes.folder();
  folder.path = is_train.value_or(true) ? "train" : "val";

  folder.skip_bad = skip_bad;
  return folder.open(opening);
}

}  // namespace trainctl
