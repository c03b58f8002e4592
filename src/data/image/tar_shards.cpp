#include "data/image/tar_shards.h"

#include <algorithm>
#include <charconv>
#include <format>
#include <numeric>

#include "base/machine.h"
#include "base/mapped_file.h"
#include "data/image/image_listing.h"
#include "io/files/digest.h"
#include "io/files/json_tree.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

/// Members belong to one sample if they follow each other, and their names agree up to the first dot.
std::vector<TarShards::Sample> index_shard(const fs::path& file, bool has_masks) {
  std::vector<TarShards::Sample> samples;
  ArchiveReader archive(file);
  while (const std::optional<std::string> member = archive.next()) {
    const std::size_t start = member->rfind('/') + 1;
    const std::size_t dot = member->find('.', start);
    if (dot == start || (!member->ends_with(".cls") && !is_image_name(*member))) continue;
    if (!archive.extent()) {
      throw Error(ExitCode::bad_data, file, ": is compressed, or no tar file; use plain tar files");
    }
    if (samples.empty() || samples.back().name != member->substr(0, dot)) samples.push_back({member->substr(0, dot)});
    if (!member->ends_with(".cls")) {
      (has_masks && member->ends_with(".annotation.png") ? samples.back().mask : samples.back().image) =
          *archive.extent();
      continue;
    }
    const std::string text(trim(archive.take(32)));
    if (std::from_chars(text.data(), text.data() + text.size(), samples.back().label).ptr !=
        text.data() + text.size()) {
      samples.back().label = -1;
    }
  }
  const auto lacks_target = [&](const TarShards::Sample& sample) {
    return has_masks ? sample.mask.size == 0 : sample.label < 0;
  };
  const auto bad = std::ranges::find_if(
      samples, [&](const TarShards::Sample& sample) { return lacks_target(sample) || sample.image.size == 0; });
  if (bad != samples.end()) {
    const char* target = has_masks ? ".annotation.png member" : ".cls member with its class's number";
    throw Error(ExitCode::bad_data, file, ": ", bad->name, " has no ", lacks_target(*bad) ? target : "image",
                " beside it; write the shard again, with each sample's members together");
  }
  return samples;
}

std::int64_t count_in(const Node& meta, const char* key, const std::string& place, std::int64_t least,
                      std::int64_t most) {
  const Node* value = meta.find(key);
  std::int64_t count = value == nullptr ? 0 : -1;
  if (value != nullptr) std::from_chars(value->text.data(), value->text.data() + value->text.size(), count);
  if (count < least || count > most) {
    throw Error(ExitCode::bad_data, place, ": ", key, " is missing or out of range; correct it");
  }
  return count;
}

}  // namespace

TarShards::TarShards(RemoteFolder folder, bool has_masks) : folder_(std::move(folder)), has_masks_(has_masks) {
  if (folder_.is_local() && !path_exists(fs::path(folder_.address()) / "meta.json")) {
    for (const fs::path& file : list_text_files(folder_.address())) {
      if (file.extension() != ".tar") continue;
      std::vector<Sample> samples = index_shard(file, has_masks_);
      add_shard(file.filename(), std::ssize(samples));
      shards_.back().file = file;
      shards_.back().samples = std::move(samples);
    }
    if (size() == 0) {
      throw Error(ExitCode::bad_data, folder_.address(), ": has no tar file of images; check `remote`");
    }
    return;
  }
  const std::string place = folder_.address() + "/meta.json";
  const Node meta = read_json_object(folder_.fetch("meta.json"), place);
  const auto add_numbered = [&](std::int64_t count) { add_shard(std::format("{:05}.tar", shards_.size()), count); };
  const std::int64_t per_shard = count_in(meta, "samples_per_shard", place, 1, 1'000'000'000);
  for (std::int64_t left = count_in(meta, "n_shards", place, 1, 99'999); left > 0; --left) add_numbered(per_shard);
  if (const std::int64_t leftover = count_in(meta, "n_leftover", place, 0, per_shard); leftover > 0) {
    add_numbered(leftover);
  }
}

std::vector<std::int64_t> TarShards::shuffled(std::int64_t count, std::int64_t least_mixed, RandomKey key) const {
  require_memory(8 * static_cast<double>(count), "the order of the samples", "use fewer samples");
  std::vector<std::int64_t> shard_order(shards_.size());
  std::iota(shard_order.begin(), shard_order.end(), 0);
  key.with("shards").shuffle(shard_order);
  std::vector<std::int64_t> order;
  std::int64_t mixed = 0;
  for (const std::int64_t shard : shard_order) {
    for (std::int64_t index = starts_.begin()[shard]; index < std::min(starts_.begin()[shard + 1], count); ++index) {
      order.push_back(index);
    }
    if (std::ssize(order) - mixed < least_mixed && shard != shard_order.back()) continue;
    key.with(shard).shuffle({order.begin() + std::exchange(mixed, std::ssize(order)), order.end()});
  }
  return order;
}

std::string TarShards::fingerprint() const {
  Xxh3 hash;
  hash.add(join(starts_, " "));
  if (!folder_.is_local()) {
    hash.add(fs::path(folder_.address()).filename().native());  // The split.
    return hex(hash.bits());
  }
  for (const Shard& shard : shards_) {
    const FileSample sample =
        FileSample::of(shard.file.empty() ? fs::path(folder_.address()) / shard.name : shard.file, 64, 4096);
    hash.add(cat(sample.size, sample.bytes));
  }
  return hex(hash.bits());
}

void TarShards::add_shard(std::string name, std::int64_t count) {
  shards_.emplace_back().name = std::move(name);
  starts_.push_back(size() + count);
}

std::pair<const TarShards::Shard&, std::size_t> TarShards::locate(std::int64_t index) const {
  const auto next = std::ranges::upper_bound(starts_, index);
  Shard& shard = shards_[static_cast<std::size_t>(next - starts_.begin() - 1)];
  const std::scoped_lock lock(shard.mutex);
  if (shard.samples.empty()) {
    shard.file = folder_.fetch(shard.name);
    std::vector<Sample> samples = index_shard(shard.file, has_masks_);
    if (std::ssize(samples) != *next - *std::prev(next)) {
      throw Error(ExitCode::bad_data, shard.file, ": has ", counted(std::ssize(samples), "sample"),
                  ", but meta.json says ", *next - *std::prev(next), "; correct that, or copy the shard again");
    }
    shard.samples = std::move(samples);
  }
  return {shard, static_cast<std::size_t>(index - *std::prev(next))};
}

const TarShards::Sample& TarShards::sample(std::int64_t index) const {
  const auto [shard, number] = locate(index);
  return shard.samples[number];
}

std::string TarShards::member(std::int64_t index, ArchiveReader::Extent extent) const {
  const auto [offset, size] = extent;
  const MappedFile file(locate(index).first.file);
  return std::string(file.bytes().substr(std::min(static_cast<std::size_t>(offset), file.bytes().size()),
                                         static_cast<std::size_t>(size)));
}

std::string TarShards::place(std::int64_t index) const {
  const auto [shard, number] = locate(index);
  return cat(shard.file, ": ", shard.samples[number].name);
}

}  // namespace trainctl
