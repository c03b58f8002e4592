#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "core/data_info.h"
#include "data/dataset_hparams.h"

namespace trainctl {

enum class SyntheticFormat : std::uint8_t { contiguous_format, channels_last, preserve_format };

template <>
inline constexpr std::array<std::string_view, 3> enum_names<SyntheticFormat> = {"contiguous_format", "channels_last",
                                                                                "preserve_format"};

/// A published set of images, which can be stood in for by synthetic ones.
struct StandardSet : PublishedData {
  bool use_synthetic = false;
  std::int64_t synthetic_num_unique_samples = 100;
  std::string synthetic_device = "cpu";
  SyntheticFormat synthetic_memory_format = SyntheticFormat::contiguous_format;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  bool reads_files() const override { return !use_synthetic; }
  DatasetPtr open(const Opening& opening) const final;

 protected:
  virtual DataInfo published_info() const = 0;
  virtual std::int64_t published_size(bool train) const = 0;
  virtual DatasetPtr open_files(const Opening& opening) const = 0;
};

/// One that is small enough to be downloaded and held in memory.
struct ImageSet : StandardSet {
  bool download = true;
  std::optional<std::string> mirror;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

 protected:
  DatasetPtr open_files(const Opening& opening) const final;
  virtual DatasetPtr read(const std::filesystem::path& folder, bool train) const = 0;

  /// Downloads the file with `target`'s name from `mirror`, or else from `home`. Without `download` it reports it
  /// missing.
  void fetch(const std::filesystem::path& target, std::string_view home, std::span<const std::string_view> md5s) const;
};

}  // namespace trainctl
