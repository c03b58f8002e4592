#include <ATen/ops/bincount.h>

#include "data/dense/dense_data.h"
#include "data/dense/masked_images.h"
#include "data/dense/random_views.h"
#include "data/image/image_files.h"
#include "data/image/image_listing.h"
#include "data/image/tar_shards.h"
#include "data/published/dense_sets.h"
#include "data/published/image_set.h"
#include "data/published/webdataset.h"

namespace trainctl {

enum class AdeSplit : std::uint8_t { train, val, test };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<AdeSplit> = {"train", "val", "test"};

namespace {

/// The keys that the files and the shards share.
struct AdeSettings {
  std::optional<AdeSplit> split;
  std::int64_t base_size = 512;
  double min_resize_scale = 0.5;
  double max_resize_scale = 2;
  std::int64_t final_size = 512;
  bool ignore_background = true;

  void describe(Fields& f) {
    f("split", split, "In place of is_train.");
    f("base_size", base_size, "In training, an image becomes a square of this side times a random scale.",
      {.min = 1, .max = 16384});
    f("min_resize_scale", min_resize_scale, "The least such scale.", {.above = 0, .max = 16});
    f("max_resize_scale", max_resize_scale, "The largest.", {.above = 0, .max = 16});
    f("final_size", final_size, "The side of a sample. Evaluation resizes images and masks to it.",
      {.min = 1, .max = 16384});
    f("ignore_background", ignore_background, "Pixels of 0 count for nothing, which leaves 150 classes.");
  }

  void resolve(Checker& check, std::optional<bool>& is_train) const {
    if (split == AdeSplit::test) {
      check.fail("split", "the masks of the test split are not published; write val, or use predict");
    }
    if (split) is_train = split == AdeSplit::train;
    if (max_resize_scale < min_resize_scale) check.fail("max_resize_scale", "is less than min_resize_scale; raise it");
  }

  DataInfo info() const {
    constexpr std::uint32_t last_class = 150;
    DataInfo info{.input_shape = {3, final_size, final_size}, .kind = DataKind::images, .resize = ImageResize::stretch};
    ImageLevels().apply(info, false);
    MaskValues values;
    std::vector<std::string> names;
    if (ignore_background) values.ignored = {0};
    for (std::uint32_t value = ignore_background ? 1 : 0; value <= last_class; ++value) {
      values.of_class.push_back({value});
      names.push_back(cat(value));
    }
    info.target = values.targets(names, final_size, final_size);
    return info;
  }

  /// A crop is drawn again, up to 10 times, while one class has three quarters of it.
  ImageView draw_view(const Tensor& classes, const DataInfo& info, RandomKey key) const {
    constexpr std::int64_t retries = 10;
    const double scale = std::lerp(min_resize_scale, max_resize_scale, double{key.with("scale").uniform(0)});
    const auto side = std::max<std::int64_t>(static_cast<std::int64_t>(scale * static_cast<double>(base_size)), 1);
    const std::int64_t centred = (final_size - side) / 2;
    ImageView view{side, side, centred, centred, key.with("flip").below(0, 2) == 1};
    for (std::int64_t attempt = 0; side > final_size && attempt <= retries; ++attempt) {
      view.left = random_start(side, final_size, key.with("left").with(attempt));
      view.top = random_start(side, final_size, key.with("top").with(attempt));
      const Tensor counts = at::bincount(mask_in_view(classes, view, info).flatten().sub_(ignored_target));
      if (4 * counts.max().item<std::int64_t>() < 3 * final_size * final_size) break;
    }
    return view;
  }

  MaskAugmentation augmentation() const {
    const auto draw_jitter = [](RandomKey key) {
      const auto sometimes = [&](std::int64_t draw, double amount) { return key.below(draw, 2) == 1 ? amount : 0; };
      return ColourJitter{.brightness = sometimes(0, 32.0 / 255),
                          .contrast = sometimes(1, 0.5),
                          .saturation = sometimes(2, 0.5),
                          .hue = sometimes(3, 18.0 / 255)};
    };
    return {.draw_view = std::bind_front(&AdeSettings::draw_view, *this), .draw_jitter = draw_jitter};
  }
};

struct Ade20k final : StandardSet {
  static constexpr std::string_view key = "ade20k";
  static constexpr std::string_view summary =
      "ADE20K's scenes with masks of 150 classes, under images/SPLIT and annotations/SPLIT.";

  AdeSettings settings;

  void describe(Fields& f) override {
    StandardSet::describe(f);
    settings.describe(f);
  }
  void resolve(Checker& check) override {
    StandardSet::resolve(check);
    settings.resolve(check, is_train);
  }
  std::optional<TargetKind> own_targets() const override { return TargetKind::masks; }

 private:
  DataInfo published_info() const override { return settings.info(); }
  std::int64_t published_size(bool train) const override { return train ? 20'206 : 2000; }

  DatasetPtr open_files(const Opening& opening) const override {
    if (!opening.datadir) throw BadKey("datadir", "missing; name the folder that holds images and annotations");
    const fs::path& root = *opening.datadir;
    // Composer's names, or those of the download.
    std::string split = is_train.value() ? "train" : "val";
    if (!path_exists(root / "images" / split)) split = is_train.value() ? "training" : "validation";

    std::vector<std::string> images = list_images(root / "images" / split);
    // Composer found these damaged.
    std::erase_if(images, [](const fs::path& file) {
      return is_among(file.stem().native(),
                      {"ADE_train_00003020", "ADE_train_00001701", "ADE_train_00013508", "ADE_train_00008455"});
    });
    const DataInfo info = settings.info();
    MaskedFiles files{.images = dense_image_files(images, info),
                      .target = info.target,
                      .augmentation = settings.augmentation(),
                      .scores_resized = true};
    for (const std::string& image : images) {
      const fs::path mask = root / "annotations" / split / cat(fs::path(image).stem(), ".png");
      if (!path_exists(mask)) throw Error(ExitCode::bad_data, mask, ": no such file; add the mask of ", image);
      files.pairs.push_back({image, mask});
    }
    return masked_images(std::move(files));
  }
};

class ShardedScenes final : public Dataset {
 public:
  ShardedScenes(RemoteFolder folder, const AdeSettings& settings, std::int64_t shuffle_buffer)
      : shards_(std::move(folder), true),
        info_(settings.info()),
        values_(MaskValues::noted_in(info_.target)),
        augmentation_(settings.augmentation()),
        shuffle_buffer_(shuffle_buffer) {}

  std::int64_t size() const override { return shards_.size(); }
  const DataInfo& info() const override { return info_; }
  DataIdentity identify() const override { return {.fingerprint = shards_.fingerprint()}; }
  bool is_sequential() const override { return true; }
  std::int64_t label(std::int64_t /*index*/) const override { return 0; }
  std::string origin(std::int64_t index) const override { return fs::path(shards_.place(index)).filename(); }
  SampleOrder shuffled(std::int64_t count, RandomKey key) const override {
    return listed_order(shards_.shuffled(count, shuffle_buffer_, key));
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch = empty_masked_batch(info_, std::ssize(indices));
    for (std::int64_t position = 0; const std::int64_t index : indices) {
      const std::string place = shards_.place(index);
      const MaskedImage scene(decode_whole(shards_.image(index), place, info_), shards_.mask(index), place, values_);
      scene.write(batch, position++, info_, augmentation_,
                  augmentation ? std::optional(augmentation->with(index)) : std::nullopt);
    }
    return batch;
  }

 private:
  TarShards shards_;
  DataInfo info_;
  MaskValues values_;
  MaskAugmentation augmentation_;
  std::int64_t shuffle_buffer_;
};

struct WdsAde20k final : ShardedData {
  static constexpr std::string_view key = "wds_ade20k";
  static constexpr std::string_view summary = "ADE20K, from tar shards of .scene.jpg and .annotation.png members.";

  AdeSettings settings;

  void describe(Fields& f) override {
    ShardedData::describe(f);
    settings.describe(f);
  }
  void resolve(Checker& check) override {
    ShardedData::resolve(check);
    settings.resolve(check, is_train);
  }
  std::optional<TargetKind> own_targets() const override { return TargetKind::masks; }
  DatasetPtr open(const Opening& opening) const override {
    return std::make_shared<ShardedScenes>(shard_folder(opening), settings, shuffle_buffer);
  }
};

}  // namespace

Kind ade20k_kind() { return kind<Ade20k>(); }
Kind wds_ade20k_kind() { return kind<WdsAde20k>(); }

}  // namespace trainctl
