#pragma once

#include <deque>
#include <mutex>

#include "base/random.h"
#include "io/files/archive.h"
#include "remote/remote_folder.h"

namespace trainctl {

/// Images with classes or masks in WebDataset's tar files. A shard is fetched and indexed when one of its samples is
/// first needed. It may be read from several threads.
class TarShards {
 public:
  struct Sample {
    std::string name;
    ArchiveReader::Extent image;
    std::int64_t label = -1;
    ArchiveReader::Extent mask;
  };

  /// The folder has Composer's meta.json. One on this machine may do without, and then all its tar files count.
  explicit TarShards(RemoteFolder folder, bool has_masks = false);

  std::int64_t size() const { return starts_.back(); }
  /// The first `count` samples. Shards come in a random order, and as many as hold `least_mixed` samples are mixed.
  std::vector<std::int64_t> shuffled(std::int64_t count, std::int64_t least_mixed, RandomKey key) const;

  /// Of the shards' counts and, if they lie on this machine, of blocks from all over each.
  std::string fingerprint() const;

  const Sample& sample(std::int64_t index) const;
  std::string image(std::int64_t index) const { return member(index, sample(index).image); }
  std::string mask(std::int64_t index) const { return member(index, sample(index).mask); }
  /// The shard and the member, for errors.
  std::string place(std::int64_t index) const;

 private:
  struct Shard {
    std::string name;
    std::mutex mutex;
    fs::path file;
    std::vector<Sample> samples;
  };

  std::string member(std::int64_t index, ArchiveReader::Extent extent) const;
  void add_shard(std::string name, std::int64_t count);
  /// The shard, indexed, and the sample's number in it.
  std::pair<const Shard&, std::size_t> locate(std::int64_t index) const;

  RemoteFolder folder_;
  bool has_masks_;
  std::vector<std::int64_t> starts_ = {0};
  mutable std::deque<Shard> shards_;
};

}  // namespace trainctl
