#pragma once

#include "data/dataset_hparams.h"
#include "data/image/channel_statistics.h"
#include "data/image/image_transform.h"
#include "data/published/imagenet.h"

namespace trainctl {

class RemoteFolder;

/// A published set, as WebDataset's tar shards.
struct ShardedData : PublishedData {
  std::optional<std::filesystem::path> remote;
  std::optional<std::string> name;
  std::filesystem::path webdataset_cache_dir = "/tmp/webdataset_cache/";
  bool webdataset_cache_verbose = false;
  std::int64_t shuffle_buffer = 256;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  bool reads_files() const final { return true; }

 protected:
  RemoteFolder shard_folder(const Opening& opening) const;
};

/// One of classified images.
struct WebDataset : ShardedData {
  DatasetPtr open(const Opening& opening) const final;

  struct Preparation {
    DataInfo info;
    /// Small images are taken as they are, and padded by this much for a random crop. Others are resized.
    std::optional<std::int64_t> crop_padding;
    std::optional<std::int64_t> samples;
  };

 protected:
  virtual Preparation preparation(const Opening& opening) const = 0;
};

struct WdsMnist final : WebDataset {
  static constexpr std::string_view key = "wds_mnist";
  static constexpr std::string_view summary = "MNIST, from tar shards.";

 private:
  Preparation preparation(const Opening& opening) const override;
};

/// Colour images of one size, which training crops and mirrors.
struct SmallWebDataset : WebDataset {
  SmallWebDataset(std::int64_t side, std::int64_t classes, ChannelStatistics usual)
      : height(side),
        width(side),
        n_classes(classes),
        channel_means(std::move(usual.mean)),
        channel_stds(std::move(usual.stddev)) {}

  std::optional<std::int64_t> n_train_samples;
  std::optional<std::int64_t> n_val_samples;
  std::int64_t height;
  std::int64_t width;
  std::int64_t n_classes;
  std::vector<double> channel_means;
  std::vector<double> channel_stds;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

 private:
  Preparation preparation(const Opening& opening) const override;
};

struct WdsCifar10 final : SmallWebDataset {
  static constexpr std::string_view key = "wds_cifar10";
  static constexpr std::string_view summary =
      "CIFAR-10, from tar shards. With other sizes and classes, any small images.";
  WdsCifar10() : SmallWebDataset(32, 10, cifar10_statistics()) {}
};

template <std::int64_t Classes>
struct WdsCifar100 final : SmallWebDataset {
  WdsCifar100() : SmallWebDataset(32, Classes, cifar100_statistics()) {}
};

struct WdsTinyImageNet final : SmallWebDataset {
  static constexpr std::string_view key = "wds_tinyimagenet200";
  static constexpr std::string_view summary = "Tiny ImageNet, from tar shards.";
  WdsTinyImageNet() : SmallWebDataset(64, 200, imagenet_statistics()) {}
};

struct WdsImageNet final : WebDataset {
  static constexpr std::string_view key = "wds_imagenet1k";
  static constexpr std::string_view summary =
      "ImageNet, from tar shards. Training crops and mirrors the images at random.";

  ImageNetSizes sizes;

  void describe(Fields& f) override {
    WebDataset::describe(f);
    sizes.describe(f);
  }
  void resolve(Checker& check) override {
    WebDataset::resolve(check);
    sizes.resolve(check);
  }

 private:
  Preparation preparation(const Opening& opening) const override;
};

}  // namespace trainctl
