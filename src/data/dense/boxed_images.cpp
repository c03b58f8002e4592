#include "data/dense/boxed_images.h"

#include <ATen/ops/empty.h>

#include <cmath>
#include <set>

#include "base/error.h"
#include "data/dense/dense_data.h"
#include "data/image/image_files.h"
#include "io/files/digest.h"
#include "io/tabular/name_index.h"
#include "kernels/cpu/memory.h"

namespace trainctl {

namespace {

class BoxedImages final : public Dataset {
 public:
  BoxedImages(std::vector<AnnotatedImage> images, std::shared_ptr<const ImageFiles> files, TargetInfo target,
              BoxAugmentation augmentation)
      : images_(std::move(images)),
        files_(std::move(files)),
        info_(files_->info()),
        augmentation_(std::move(augmentation)) {
    info_.target = std::move(target);
    std::vector<std::vector<std::int64_t>> classes;
    for (const AnnotatedImage& image : images_) {
      std::set<std::int64_t> present;
      for (const AnnotatedBox& box : image.boxes) present.insert(box.label);
      // Images without boxes are spread over the splits as a class is.
      if (present.empty()) present.insert(info_.target.num_classes);
      classes.emplace_back(present.begin(), present.end());
    }
    strata_ = rarest_classes(classes);
  }

  std::int64_t size() const override { return std::ssize(images_); }
  const DataInfo& info() const override { return info_; }
  std::string origin(std::int64_t index) const override { return files_->origin(index); }
  std::int64_t label(std::int64_t index) const override { return strata_.at(static_cast<std::size_t>(index)); }

  DataIdentity identify() const override {
    DataIdentity identity = files_->identify();
    for (std::size_t index = 0; index < images_.size(); ++index) {
      std::uint64_t sum = 0;  // The order of the boxes does not matter.
      for (const auto& [box, label, is_crowd, is_difficult] : images_[index].boxes) {
        std::uint64_t hash =
            xxh3_bits(cat(info_.target.name_of(label), is_crowd ? "/crowd" : "", is_difficult ? "/difficult" : ""));
        for (const float edge : {box.left, box.top, box.right, box.bottom}) {
          hash = hash_with(hash, static_cast<std::uint64_t>(std::lround(4 * edge)));
        }
        sum += hash;
      }
      identity.targets[index] = sum;
      if (sum != 0) {
        identity.keys[index].parts[SampleKey::coarse_part] = key_of_name_and_target(images_[index].file, sum);
      }
    }
    identity.fingerprint = hex(hash_of_samples(identity));
    return identity;
  }

  std::shared_ptr<const Dataset> fitted_on(std::span<const std::int64_t> indices) const override {
    const auto files = std::static_pointer_cast<const ImageFiles>(files_->fitted_on(indices));
    return files ? boxed_images(images_, files, info_.target, augmentation_) : nullptr;
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch{.inputs = {empty_samples(info_, std::ssize(indices))}};
    std::vector<std::vector<BoxRow>> rows;
    std::size_t most = 1;
    for (const std::int64_t index : indices) {
      const AnnotatedImage& image = images_.at(static_cast<std::size_t>(index));
      const auto key = augmentation ? std::optional(augmentation->with(index)) : std::nullopt;
      const ImageView view =
          key ? augmentation_.draw_view(image, info_, key->with("view")) : whole_view(image.width, image.height, info_);
      paint_image(read_whole_image(image.file, info_), view, info_, augmentation_.jitter, key,
                  kernels::floats(batch.inputs[0][std::ssize(rows)]));
      most = std::max(most, rows.emplace_back(rows_in(image, view)).size());
      if (!key) batch.images.push_back(whole_image(image.file, image.width, image.height, info_));
    }
    batch.targets = at::empty({std::ssize(rows), static_cast<std::int64_t>(most), BoxRow::length});
    auto* out = static_cast<BoxRow*>(batch.targets.data_ptr());
    for (std::vector<BoxRow>& own : rows) {
      own.resize(most);
      out = std::ranges::copy(own, out).out;
    }
    return batch;
  }

 private:
  std::vector<BoxRow> rows_in(const AnnotatedImage& image, const ImageView& view) const {
    const auto height = static_cast<float>(info_.input_shape[1]);
    const auto width = static_cast<float>(info_.input_shape[2]);
    std::vector<BoxRow> rows;
    for (const AnnotatedBox& annotated : image.boxes) {
      const BoundingBox whole = box_in_view(annotated.box, image.width, image.height, view, info_);
      const BoundingBox shown{std::max(whole.left, 0.0F), std::max(whole.top, 0.0F), std::min(whole.right, width),
                              std::min(whole.bottom, height)};
      const bool shows_centre =
          std::abs(whole.left + whole.right - width) < width && std::abs(whole.top + whole.bottom - height) < height;
      const bool is_kept = augmentation_.keeps_by_centre ? shows_centre : 4 * shown.area() >= whole.area();
      if (shown.area() == 0 || (!is_kept && !annotated.is_crowd)) continue;
      rows.push_back({.left = shown.left,
                      .top = shown.top,
                      .right = shown.right,
                      .bottom = shown.bottom,
                      .label = static_cast<float>(annotated.label),
                      .is_crowd = annotated.is_crowd ? 1.0F : 0.0F,
                      .is_difficult = annotated.is_difficult ? 1.0F : 0.0F});
    }
    return rows;
  }

  std::vector<AnnotatedImage> images_;
  std::shared_ptr<const ImageFiles> files_;
  DataInfo info_;
  BoxAugmentation augmentation_;
  std::vector<std::int64_t> strata_;
};

}  // namespace

TargetInfo box_targets(BoxAnnotations& annotations, const TargetInfo* trained) {
  if (trained == nullptr) {
    if (std::ranges::all_of(annotations.images, [](const AnnotatedImage& image) { return image.boxes.empty(); })) {
      throw BadKey("", "has no box to learn from; check its annotations");
    }
    TargetInfo target{.kind = TargetKind::boxes,
                      .num_classes = std::ssize(annotations.classes),
                      .names = annotations.classes,
                      .objective = std::string(detection_objective)};
    if (!annotations.category_ids.empty()) target.notation["category_ids"] = join(annotations.category_ids, ",");
    target.notation["format"] = Codec<BoxFormat>::write(annotations.format).text;
    return target;
  }
  if (!annotations.has_named_classes && trained->noted("format") != "yolo") {
    throw BadKey("class_names", "missing; the files number their classes, and the model has ", few_of(trained->names),
                 ", so list the names in the files' order");
  }
  const NameIndex names(trained->names);
  for (AnnotatedImage& image : annotations.images) {
    for (AnnotatedBox& box : image.boxes) {
      if (!annotations.has_named_classes && box.label < trained->num_classes) continue;
      const std::string& name = annotations.classes.at(static_cast<std::size_t>(box.label));
      const std::optional<std::size_t> label = names.find(name);
      if (!label) {
        throw Error(ExitCode::bad_data, image.file, ": has a box of ", in_quotes(name),
                    ", which is none of the model's classes (", few_of(trained->names), "); correct it",
                    new_head_advice);
      }
      box.label = static_cast<std::int64_t>(*label);
    }
  }
  return *trained;
}

std::vector<std::string> files_of(const std::vector<AnnotatedImage>& images) {
  std::vector<std::string> files(images.size());
  std::ranges::transform(images, files.begin(), &AnnotatedImage::file);
  return files;
}

std::shared_ptr<const Dataset> boxed_images(std::vector<AnnotatedImage> images, std::shared_ptr<const ImageFiles> files,
                                            TargetInfo target, BoxAugmentation augmentation) {
  return std::make_shared<BoxedImages>(std::move(images), std::move(files), std::move(target), std::move(augmentation));
}

}  // namespace trainctl
