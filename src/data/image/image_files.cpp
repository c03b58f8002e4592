#include "data/image/image_files.h"

#include <atomic>

#include "base/files.h"
#include "base/log.h"
#include "data/image/byte_images.h"
#include "data/image/image_depth.h"
#include "io/files/digest.h"
#include "io/images/image.h"
#include "kernels/cpu/threads.h"

namespace trainctl {
namespace {

/// Whether its last number may be a count of so many files, or of a camera's.
bool is_counted_name(const std::string& stem, std::int64_t files) {
  constexpr std::string_view digits = "0123456789";
  constexpr std::size_t longest_label = 24;
  const std::size_t last = stem.find_last_of(digits);
  if (last == std::string::npos || stem.size() > longest_label) return false;
  const std::size_t first = stem.find_last_not_of(digits, last) + 1;
  return std::strtod(stem.substr(first, last + 1 - first).c_str(), nullptr) <
         std::max(1e4, 10 * static_cast<double>(files));
}

/// The end of a compressed image depends on all of it, so its size and its two ends stand for it. Bare pixels may
/// have the same border in every image, so those are read whole.
FileSample telling_bytes(const fs::path& file) {
  constexpr std::int64_t end_size = 2048;
  constexpr std::int64_t most_blocks = 1 << 15;
  FileSample ends = FileSample::of(file, 2, end_size);
  if (is_tiff(ends.bytes) || is_bmp(ends.bytes)) return FileSample::of(file, most_blocks, end_size);
  return ends;
}

}  // namespace

void ImageFiles::take_targets_from(std::shared_ptr<const Dataset> table) {
  table_ = std::move(table);
  info_.target = table_->info().target;
  info_.table = table_->info().table;
}

std::int64_t ImageFiles::label(std::int64_t index) const {
  return table_ ? table_->label(sample(index).label) : sample(index).label;
}

std::int64_t ImageFiles::label_in(std::size_t part, std::int64_t index) const {
  return table_ ? table_->label_in(part, sample(index).label) : sample(index).label;
}

/// An image without a class goes by its folder, so that it has the key that it would have with one.
std::string ImageFiles::class_name(std::int64_t index) const {
  if (table_) return "";
  if (info_.target.is_named()) return fs::path(sample(index).file).parent_path().filename();
  return info_.target.name_of(sample(index).label);
}

std::string ImageFiles::origin(std::int64_t index) const {
  const fs::path file = sample(index).file;
  return file.parent_path().filename() / file.filename();
}

std::vector<std::int64_t> ImageFiles::rows_of(std::span<const std::int64_t> indices) const {
  std::vector<std::int64_t> rows(indices.size());
  std::ranges::transform(indices, rows.begin(), [&](std::int64_t index) { return sample(index).label; });
  return rows;
}

void ImageFiles::skip_bad_files() {
  constexpr std::size_t most_named = 20;
  std::vector<std::string> causes(samples_.size());
  kernels::run_parts(kernels::parts_for(size() << 14), size(), [&](kernels::Part part) {
    for (std::int64_t index = part.begin; index < part.end; ++index) {
      try {
        decode_for_model(EncodedImage(read_image_file(sample(index).file)), {.most_shrinking = 8}, info_);
      } catch (const std::runtime_error& error) {
        causes[static_cast<std::size_t>(index)] = error.what();
      }
    }
  });
  std::vector<Sample> good;
  for (std::size_t index = 0; index < samples_.size(); ++index) {
    if (causes[index].empty()) {
      good.push_back(samples_[index]);
    } else {
      log::write(index - good.size() < most_named ? log::Level::warning : log::Level::debug,
                 cat("skipping ", samples_[index].file, ": ", causes[index]));
    }
  }
  if (good.empty()) {
    throw Error(ExitCode::bad_data, samples_[0].file, ": neither this image nor any other can be read: ", causes[0],
                "; replace them");
  }
  if (good.size() < samples_.size()) {
    log::warning("skipped ", counted(size() - std::ssize(good), "bad image"), " of ", with_commas(size()));
  }
  samples_ = std::move(good);
}

std::vector<std::string> ImageFiles::some_files(std::int64_t count, std::span<const std::int64_t> indices) const {
  const std::int64_t wanted = std::min<std::int64_t>(count, 64);
  std::vector<std::string> files;
  for (std::int64_t number = 0; number < wanted; ++number) {
    const std::int64_t place = number * count / wanted;
    files.push_back(sample(indices.empty() ? place : indices[static_cast<std::size_t>(place)]).file);
  }
  return files;
}

void ImageFiles::fit_bit_depth() {
  info_.bit_depth = usual_bit_depth(some_files(size()));
  info_.divisor = white_of(info_.bit_depth);
}

bool ImageFiles::fit_statistics() {
  const DataInfo before = info_;
  if (info_.bit_depth == 16 && fit_narrow_statistics(some_files(size()), info_)) unmeasured_ = before;
  return unmeasured_.has_value();
}

std::shared_ptr<const Dataset> ImageFiles::fitted_on(std::span<const std::int64_t> indices) const {
  if (!unmeasured_ && !table_) return nullptr;
  DataInfo info = unmeasured_.value_or(info_);
  if (unmeasured_) fit_narrow_statistics(some_files(std::ssize(indices), indices), info);
  const auto fitted = std::make_shared<ImageFiles>(std::move(info), samples_, augmentation_);
  if (table_) {
    const std::shared_ptr<const Dataset> table = table_->fitted_on(rows_of(indices));
    fitted->take_targets_from(table ? table : table_);
  }
  return fitted;
}

void ImageFiles::take_identity_from_table(DataIdentity& identity) const {
  const DataIdentity rows = table_->identify();
  identity.targets.clear();
  for (const Sample& image : samples_) {
    const auto row = static_cast<std::size_t>(image.label);
    if (!rows.targets.empty()) identity.targets.push_back(rows.targets[row]);
    if (!rows.groups.empty()) identity.groups.push_back(rows.groups[row]);
    if (!rows.times.empty()) identity.times.push_back(rows.times[row]);
  }
}

/// Roboflow exports several augmented copies of an image, as NAME.rf.HASH.
std::vector<std::uint64_t> ImageFiles::sources_of_copies() const {
  const auto stem_of = [](const Sample& image) { return fs::path(image.file).stem().native(); };
  const auto is_copy = [&](const Sample& image) { return stem_of(image).find(".rf.") != std::string::npos; };
  if (!std::ranges::all_of(samples_, is_copy)) return {};
  std::vector<std::uint64_t> sources;
  sources.reserve(samples_.size());
  for (std::int64_t index = 0; index < size(); ++index) {
    sources.push_back(xxh3_bits(cat(class_name(index), '/', split(stem_of(sample(index)), ".rf.")[0])));
  }
  return sources;
}

/// The key's parts are an image's name, which outlasts resizing, and its end, which outlasts a change of metadata.
DataIdentity ImageFiles::identify() const {
  DataIdentity identity;
  std::atomic<std::int64_t> counted = 0;
  identity.keys.resize(samples_.size());
  identity.targets.resize(samples_.size());
  kernels::run_parts(kernels::parts_for(size() << 10), size(), [&](kernels::Part part) {
    for (std::int64_t index = part.begin; index < part.end; ++index) {
      const fs::path file = sample(index).file;
      const FileSample ends = telling_bytes(file);
      if (is_counted_name(file.stem(), size())) ++counted;
      const std::uint64_t name = xxh3_bits(cat(class_name(index), '/', file.stem()));
      const std::string_view end = std::string_view(ends.bytes).substr(ends.bytes.size() / 2);
      identity.keys[static_cast<std::size_t>(index)] = {
          hash_with(xxh3_bits(ends.bytes), static_cast<std::uint64_t>(ends.size)),
          {static_cast<std::uint32_t>(name), static_cast<std::uint32_t>(xxh3_bits(end))}};
      identity.targets[static_cast<std::size_t>(index)] = xxh3_bits(info_.target.is_named() ? "" : class_name(index));
    }
  });
  if (table_) take_identity_from_table(identity);
  if (identity.groups.empty()) identity.groups = sources_of_copies();
  identity.has_counted_names = 2 * counted > size();
  identity.fingerprint = hex(hash_of_samples(identity));
  return identity;
}

Batch ImageFiles::gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const {
  const bool has_two_views = info_.inputs.size() == 2;
  // Equal views would be too easy to match, so evaluation augments too, the same way every time.
  if (has_two_views && !augmentation && augmentation_.changes_images()) augmentation = RandomKey().with("views");
  Batch batch = gather_view(indices, augmentation);
  if (has_two_views) {
    const auto second = augmentation ? std::optional(augmentation->with("view2")) : std::nullopt;
    batch.inputs.push_back(gather_view(indices, second).inputs[0]);
  }
  if (info_.target.is_named()) batch.targets.reset();
  if (table_) batch.take_targets(table_->gather(rows_of(indices), std::nullopt));
  return batch;
}

Batch ImageFiles::gather_view(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const {
  Batch batch = labelled_batch(*this, indices);
  float* out = kernels::floats(batch.inputs[0]);
  for (const std::int64_t index : indices) {
    const std::string& file = sample(index).file;
    try {
      transform_image(read_image_file(file), info_, augmentation_,
                      augmentation ? std::optional(augmentation->with(index)) : std::nullopt, out);
    } catch (const BadImage& error) {
      throw Error(ExitCode::bad_data, file, ": cannot be decoded: ", error.what(),
                  "; replace it, or leave such files out with --skip_bad");
    }
    out += batch.inputs[0].stride(0);
  }
  return batch;
}

}  // namespace trainctl
