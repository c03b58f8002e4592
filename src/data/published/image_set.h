#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/data_info.h"
#include "data/arrays/synthetic_settings.h"
#include "data/dataset_hparams.h"

namespace trainctl {

/// A published set of images, which can be stood in for by synthetic ones.
struct StandardSet : PublishedData {
  SyntheticSettings synthetic;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  bool reads_files() const override { return !synthetic.is_used; }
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
