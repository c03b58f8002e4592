#include "data/published/webdataset.h"

#include <numeric>

#include "base/machine.h"
#include "config/checker.h"
#include "data/image/byte_images.h"
#include "data/image/image_folder.h"
#include "data/image/tar_shards.h"
#include "io/files/digest.h"
#include "io/images/image.h"
#include "kernels/cpu/threads.h"
#include "remote/confinement.h"

namespace trainctl {
namespace {

class ShardedImages final : public Dataset {
 public:
  ShardedImages(RemoteFolder folder, WebDataset::Preparation preparation, std::int64_t shuffle_buffer)
      : shards_(std::move(folder)), preparation_(std::move(preparation)), shuffle_buffer_(shuffle_buffer) {}

  std::int64_t size() const override { return std::min(preparation_.samples.value_or(shards_.size()), shards_.size()); }
  const DataInfo& info() const override { return preparation_.info; }
  DataIdentity identify() const override { return {.fingerprint = shards_.fingerprint()}; }
  bool is_sequential() const override { return true; }

  std::int64_t label(std::int64_t index) const override {
    const std::int64_t label = shards_.sample(index).label;
    if (label < info().target.num_classes) return label;
    throw Error(ExitCode::bad_data, shards_.place(index), " has the class ", label, ", outside 0 to ",
                info().target.num_classes - 1, "; check `remote` and n_classes");
  }

  SampleOrder shuffled(std::int64_t count, RandomKey key) const override {
    return listed_order(shards_.shuffled(count, shuffle_buffer_, key));
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch = labelled_batch(*this, indices);
    float* out = kernels::floats(batch.inputs[0]);
    for (const std::int64_t index : indices) {
      const auto key = augmentation ? std::optional(augmentation->with(index)) : std::nullopt;
      try {
        if (preparation_.crop_padding) {
          write_byte_image(planes_of(shards_.image(index)).data(), info(), *preparation_.crop_padding, key, out);
        } else {
          transform_image(shards_.image(index), info(), imagenet_augmentation, key, out);
        }
      } catch (const BadImage& error) {
        throw Error(ExitCode::bad_data, shards_.place(index), " cannot be used: ", error.what(),
                    "; write the shard again");
      }
      out += batch.inputs[0].stride(0);
    }
    return batch;
  }

 private:
  std::string planes_of(const std::string& bytes) const {
    const std::vector<std::int64_t>& shape = info().input_shape;
    const EncodedImage encoded(bytes);
    if (encoded.height() != shape[1] || encoded.width() != shape[2]) {
      throw BadImage(
          cat("it has ", encoded.height(), " by ", encoded.width(), " pixels, not ", shape[1], " by ", shape[2]));
    }
    if (encoded.bit_depth() != 8 && info().bit_depth != rounded_bit_depth) throw BadImage("it has 16 bits, not 8");
    const Image image = encoded.decode({.rounds_to_8_bits = true});
    const auto plane = static_cast<std::size_t>(shape[1] * shape[2]);
    std::string planes(static_cast<std::size_t>(shape[0]) * plane, 0);
    for (std::size_t i = 0; i < planes.size(); ++i) {
      planes[i] = static_cast<char>(image.pixels[(3 * (i % plane)) + (i / plane)]);
    }
    return planes;
  }

  TarShards shards_;
  WebDataset::Preparation preparation_;
  std::int64_t shuffle_buffer_;
};

}  // namespace

void ShardedData::describe(Fields& f) {
  f("remote", remote, "A folder, an http(s) address or s3://BUCKET/PREFIX that holds train and val. Default: datadir.");
  f("name", name, "Starts the name of its folder in the cache.");
  f("webdataset_cache_dir", webdataset_cache_dir, "Where downloaded shards are kept.");
  f("webdataset_cache_verbose", webdataset_cache_verbose, "Name each shard that is downloaded.");
  f("shuffle_buffer", shuffle_buffer, "Whole shards are mixed, as many as it takes to have this many samples.",
    {.min = 1});
  PublishedData::describe(f);
}

void ShardedData::resolve(Checker& check) {
  if (remote && without_credentials(remote->native()) != remote->native()) {
    check.fail(
        "remote",
        "has a password or a query, which would be stored with the run; use s3://, or download the shards yourself");
  }
}

RemoteFolder ShardedData::shard_folder(const Opening& opening) const {
  if (!remote && !opening.datadir) {
    throw BadKey("remote", "missing; name the folder, address or bucket that holds the shards");
  }
  const bool is_elsewhere = remote && remote->native().find("://") != std::string::npos;
  std::string root = is_elsewhere ? *remote : opening.datadir.value_or("") / remote.value_or("");
  while (root.ends_with('/')) root.pop_back();
  const std::string split = is_train.value() ? "train" : "val";
  // The address is part of the name, so that two sets never share their shards.
  const fs::path cache = webdataset_cache_dir / cat(name.value_or("shards"), '-', xxh3(root)) / split;
  std::string address = cat(root, '/', split);
  if (is_data_confined() && address.find("://") != std::string::npos) {
    if (!path_exists(cache / "meta.json")) require_unconfined(without_credentials(address));
    address = fs::absolute(cache);
  }
  return {address, cache, webdataset_cache_verbose};
}

DatasetPtr WebDataset::open(const Opening& opening) const {
  Preparation prepared = preparation(opening);
  if (const DataInfo* fitted = opening.fitted_images(); fitted != nullptr && fitted->bit_depth == rounded_bit_depth) {
    prepared.info.bit_depth = rounded_bit_depth;
  }
  return std::make_shared<ShardedImages>(shard_folder(opening), std::move(prepared), shuffle_buffer);
}

WebDataset::Preparation WdsMnist::preparation(const Opening& /*opening*/) const {
  return {{.input_shape = {1, 28, 28}, .target = {.num_classes = 10}, .divisor = 255}, 0};
}

void SmallWebDataset::describe(Fields& f) {
  WebDataset::describe(f);
  f("n_train_samples", n_train_samples, "Use at most this many of the training split.", {.min = 1});
  f("n_val_samples", n_val_samples, "Use at most this many of the other.", {.min = 1});
  f("height", height, "Of every image.", {.min = 1, .max = 16384});
  f("width", width, "Of every image.", {.min = 1, .max = 16384});
  f("n_classes", n_classes, "Number of classes.", {.min = 2});
  f("channel_means", channel_means, "Taken off red, green and blue, whose values go from 0 to 1.");
  f("channel_stds", channel_stds, "What they are then divided by.", {.above = 0});
}

void SmallWebDataset::resolve(Checker& check) {
  WebDataset::resolve(check);
  if (channel_means.size() != 3) check.fail("channel_means", "takes one value for each of 3 channels; write [r, g, b]");
  if (channel_stds.size() != 3) check.fail("channel_stds", "takes one value for each of 3 channels; write [r, g, b]");
}

WebDataset::Preparation SmallWebDataset::preparation(const Opening& /*opening*/) const {
  return {{.input_shape = {3, height, width},
           .target = {.num_classes = n_classes},
           .divisor = 255,
           .mean = channel_means,
           .stddev = channel_stds},
          std::min(height, width) / 8,
          is_train.value() ? n_train_samples : n_val_samples};
}

WebDataset::Preparation WdsImageNet::preparation(const Opening& opening) const {
  DataInfo info = sizes.folder().preprocessing(opening);
  info.target.num_classes = 1000;
  return {info};
}

}  // namespace trainctl
