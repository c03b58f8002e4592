#include <ATen/ops/empty.h>
#include <ATen/ops/reflection_pad2d.h>

#include <bit>
#include <random>

#include "data/dataset_hparams.h"
#include "data/dense/masked_images.h"
#include "data/dense/volume.h"
#include "data/published/dense_sets.h"
#include "io/files/digest.h"
#include "kernels/cpu/memory.h"

namespace trainctl {

namespace {

constexpr std::int64_t brats_classes = 4;

/// The first of the five folds of scikit-learn's KFold with shuffle and random_state 0, which is NumPy's shuffle.
std::vector<bool> first_fold_of(std::size_t count) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  // NOLINTNEXTLINE(bugprone-random-generator-seed): Composer's split has this seed
  std::mt19937 generator(0);
  for (std::size_t last = count - 1; last > 0; --last) {
    std::size_t drawn = count;
    while (drawn > last) drawn = generator() & (std::bit_ceil(last + 1) - 1);
    std::swap(order[last], order[drawn]);
  }
  std::vector<bool> is_in_fold(count);
  for (std::size_t i = 0; 5 * i < count; ++i) is_in_fold[order[i]] = true;
  return is_in_fold;
}

std::string labels_file_of(const std::string& volume) { return volume.substr(0, volume.size() - 5) + "y.npy"; }

/// [slices, height, width]
Tensor volume_labels(const WholeImage& volume) {
  const std::string file = labels_file_of(volume.file);
  const Tensor stored = map_volume(file);
  if (stored.sizes() != at::IntArrayRef{1, volume.slices, volume.height, volume.width}) {
    throw Error(ExitCode::bad_data, file, ": has shape ", shape_text(stored.sizes()),
                ", which is not its volume's; give them one size");
  }
  return stored[0];
}

Tensor checked_labels(const Tensor& labels, const WholeImage& volume) {
  if (labels.min().item<double>() >= 0 && labels.max().item<double>() < brats_classes) return labels.to(at::kShort);
  throw Error(ExitCode::bad_data, labels_file_of(volume.file), ": has labels outside 0 to 3; number the classes so");
}

/// With a Gaussian of three taps, and reflected edges.
Tensor blurred(const Tensor& image, double sigma) {
  const double side = std::exp(-0.5 / (sigma * sigma));
  Tensor padded = at::reflection_pad2d(image, {1, 1, 1, 1});
  for (const std::int64_t axis : {1, 2}) {
    const auto shifted = [&](std::int64_t by) { return padded.narrow(axis, by, image.size(axis)); };
    padded = shifted(0).add(shifted(2)).mul_(side).add_(shifted(1)).div_(1 + (2 * side));
  }
  return padded;
}

Tensor with_other_intensities(Tensor image, RandomKey key) {
  constexpr double odds = 0.15;
  constexpr double most_noise = 0.33;
  const auto happens = [&](const char* name) { return key.with(name).uniform(0) < odds; };
  const auto between = [&](const char* name, double low, double high) {
    return std::lerp(low, high, double{key.with(name).uniform(1)});
  };
  if (happens("noise")) {
    const Tensor noise = kernels::empty_floats(image.sizes());
    const RandomKey draws = key.with("normal");
    std::generate_n(kernels::floats(noise), noise.numel(),
                    [&, i = std::int64_t{0}]() mutable { return draws.normal(i++); });
    image = image.add(noise, between("noise", 0, most_noise));
  }
  if (happens("blur")) image = blurred(image, between("blur", 0.5, 1.5));
  if (happens("brightness")) image = image.mul(between("brightness", 0.7, 1.3));
  if (happens("contrast")) image = image.mul(between("contrast", 0.65, 1.5)).clamp(image.min(), image.max());
  return image;
}

/// Training takes a window of one slice of a volume. Evaluation takes all of it, in tiles.
class BrainVolumes final : public Dataset {
 public:
  BrainVolumes(std::vector<std::string> files, DataInfo info, double oversampling)
      : files_(std::move(files)), info_(std::move(info)), oversampling_(oversampling) {}

  std::int64_t size() const override { return std::ssize(files_); }
  const DataInfo& info() const override { return info_; }
  std::int64_t label(std::int64_t /*index*/) const override { return 0; }
  std::string origin(std::int64_t index) const override {
    return fs::path(files_.at(static_cast<std::size_t>(index))).filename();
  }

  DataIdentity identify() const override {
    const auto hash_of = [](const std::string& file) { return xxh3_bits(FileSample::of(file, 64, 4096).bytes); };
    DataIdentity identity;
    for (const std::string& file : files_) {
      identity.keys.push_back({hash_of(file)});
      identity.targets.push_back(hash_of(labels_file_of(file)));
    }
    identity.fingerprint = hex(hash_of_samples(identity));
    return identity;
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch = empty_masked_batch(info_, std::ssize(indices));
    for (std::int64_t position = 0; const std::int64_t index : indices) {
      WholeImage volume = whole_volume(files_.at(static_cast<std::size_t>(index)), info_);
      const Tensor labels = volume_labels(volume);
      const RandomKey key = augmentation.value_or(RandomKey()).with(index);
      const auto [slice, top, left] =
          augmentation ? random_corner(labels, key.with("corner")) : std::array<std::int64_t, 3>();
      Tensor image = volume.read_tiles()(slice, top, left);
      Tensor mask = window_of(checked_labels(labels[slice], volume), top, left, info_, ignored_target);
      if (augmentation) {
        for (const std::int64_t axis : {-2, -1}) {
          if (key.with("flip").below(-axis, 2) == 0) continue;
          image = image.flip(axis);
          mask = mask.flip(axis);
        }
        image = with_other_intensities(image, key);
      } else {
        volume.read_mask = [labels, volume] { return checked_labels(labels, volume); };
        batch.images.push_back(std::move(volume));
      }
      batch.inputs[0][position].copy_(image);
      batch.targets[position++].copy_(mask);
    }
    return batch;
  }

 private:
  /// With the odds of `oversampling`, the window holds a random voxel of a random class of the foreground.
  std::array<std::int64_t, 3> random_corner(const Tensor& labels, RandomKey key) const {
    const std::array<std::int64_t, 3> window = {1, info_.input_shape[1], info_.input_shape[2]};
    std::vector<Tensor> voxels_of_classes;
    for (std::int64_t label = 1; label < brats_classes && key.with("odds").uniform(0) < oversampling_; ++label) {
      if (Tensor voxels = labels.eq(label).nonzero(); voxels.size(0) > 0) {
        voxels_of_classes.push_back(std::move(voxels));
      }
    }
    Tensor voxel;
    if (!voxels_of_classes.empty()) {
      const Tensor& voxels = voxels_of_classes.begin()[key.with("class").below(0, std::ssize(voxels_of_classes))];
      voxel = voxels[key.with("voxel").below(0, voxels.size(0))];
    }
    std::array<std::int64_t, 3> corner{};
    for (std::int64_t axis = 0; std::int64_t& start : corner) {
      const std::int64_t side = window.at(static_cast<std::size_t>(axis));
      const std::int64_t last = std::max<std::int64_t>(labels.size(axis) - side, 0);
      start = voxel.defined()
                  ? std::clamp<std::int64_t>(voxel[axis].item<std::int64_t>() - key.below(axis, side), 0, last)
                  : key.below(axis, last + 1);
      ++axis;
    }
    return corner;
  }

  std::vector<std::string> files_;
  DataInfo info_;
  double oversampling_;
};

struct Brats final : PublishedData {
  static constexpr std::string_view key = "brats";
  static constexpr std::string_view summary =
      "BraTS brain scans as nnU-Net prepares them, in NAME_x.npy and NAME_y.npy. A fixed fifth is the test split.";

  double oversampling = 0.33;

  void describe(Fields& f) override {
    f("oversampling", oversampling, "The share of training samples that are placed on a tumour.", {.min = 0, .max = 1});
    PublishedData::describe(f);
  }
  bool reads_files() const override { return true; }
  std::optional<TargetKind> own_targets() const override { return TargetKind::masks; }

  DatasetPtr open(const Opening& opening) const override {
    constexpr std::int64_t rows = 192;
    if (!opening.datadir) throw BadKey("datadir", "missing; name the folder that holds the npy files");
    const std::vector<std::string> all = list_volumes(*opening.datadir);
    if (all.size() < 5) {
      throw Error(ExitCode::bad_data, *opening.datadir, ": five folds need at least 5 volumes; add more");
    }
    const std::vector<bool> is_held_out = first_fold_of(all.size());
    std::vector<std::string> files;
    for (std::size_t index = 0; index < all.size(); ++index) {
      if (is_held_out[index] != is_train.value()) files.push_back(all[index]);
    }

    DataInfo info{.input_shape = {4, rows, map_volume(all[0]).size(3)}, .resize = ImageResize::tiles};
    if (opening.fitted != nullptr && opening.fitted->resize) info.input_shape[2] = opening.fitted->input_shape[2];
    info.target =
        MaskValues::noted_in({.num_classes = brats_classes}).targets({"0", "1", "2", "3"}, rows, info.input_shape[2]);
    return std::make_shared<BrainVolumes>(std::move(files), std::move(info), oversampling);
  }
};

}  // namespace

Kind brats_kind() { return kind<Brats>(); }

}  // namespace trainctl
