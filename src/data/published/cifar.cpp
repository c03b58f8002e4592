#include "data/published/cifar.h"

#include <algorithm>
#include <map>

#include "config/checker.h"
#include "data/image/byte_images.h"
#include "data/image/channel_statistics.h"
#include "io/files/archive.h"
#include "io/files/gzip.h"
#include "io/files/size_limit.h"
#include "io/tensors/pickle.h"

namespace trainctl {
namespace {

using Source = CifarImageSet::Source;

constexpr std::size_t image_bytes = 3072;
constexpr SizeLimit batch_file{"a file of CIFAR images", 1024};
constexpr std::int64_t crop_padding = 4;

struct Samples {
  std::string pixels;
  std::vector<std::int64_t> labels;
};

Error damaged(const std::string& file, const auto&... cause) {
  return Error(ExitCode::bad_data, file, ": ", cause..., "; copy or download it again");
}

Samples from_records(std::string_view bytes, const std::string& file, const Source& source) {
  const std::size_t record = source.label_bytes + image_bytes;
  if (bytes.empty() || bytes.size() % record != 0) {
    throw damaged(file, "the file is truncated: ", bytes.size(), " bytes are not a whole number of ", record,
                  "-byte records");
  }
  Samples samples;
  for (; !bytes.empty(); bytes.remove_prefix(record)) {
    samples.labels.push_back(static_cast<std::uint8_t>(bytes[source.label_bytes - 1]));
    samples.pixels += bytes.substr(source.label_bytes, image_bytes);
  }
  return samples;
}

Samples from_pickle(std::string_view bytes, const std::string& file, const Source& source) {
  try {
    const Pickle pickle(bytes);
    const PickleValue* data = pickle.root().find("data");
    const PickleValue* labels = pickle.root().find(source.labels_key);
    if (data == nullptr || labels == nullptr) {
      throw damaged(file, "the pickle lacks `data` or `", source.labels_key, "`");
    }
    Samples samples{.pixels = numpy_bytes(*data)};
    for (const PickleValue* label : labels->items) {
      if (label->kind != PickleValue::Kind::integer) {
        throw damaged(file, "`", source.labels_key, "` is not a list of plain integers");
      }
      samples.labels.push_back(label->integer);
    }
    if (samples.labels.empty() || samples.pixels.size() != samples.labels.size() * image_bytes) {
      throw damaged(file, samples.labels.size(), " labels do not go with ", samples.pixels.size(), " bytes of images");
    }
    return samples;
  } catch (const BadPickle& error) {
    throw damaged(file, error.what());
  }
}

/// Gathers the files of one split, in any order and either layout.
class SplitReader {
 public:
  SplitReader(const Source& source, bool train, std::int64_t classes)
      : source_(source), wanted_(train ? source.train_files : std::vector{source.test_file}), classes_(classes) {}

  /// False if the folder has none of the data set's files.
  bool read_folder(const fs::path& folder) {
    for (const std::string& name : wanted_) {
      if (const auto path = find_in(folder, name)) {
        GzipSource file(*path);
        add(*path, file);
      }
    }
    const bool is_the_place =
        !parts_.empty() || find_in(folder, source_.test_file) || find_in(folder, source_.train_files[0]);
    if (is_the_place) require_all(folder);
    return is_the_place;
  }

  void read_archive(const fs::path& path) {
    ArchiveReader archive(path);
    while (const auto member = archive.next()) {
      if (std::ranges::count(wanted_, bare_name(*member)) > 0) add(cat(path, '/', *member), archive);
    }
    require_all(path);
  }

  Samples joined() {
    Samples all;
    for (auto& [name, part] : parts_) {
      all.pixels += std::exchange(part.pixels, {});
      all.labels.insert(all.labels.end(), part.labels.begin(), part.labels.end());
    }
    return all;
  }

 private:
  static std::string bare_name(const fs::path& path) { return path.stem().stem(); }

  static std::optional<fs::path> find_in(const fs::path& folder, const std::string& name) {
    for (const char* suffix : {"", ".bin", ".gz", ".bin.gz"}) {
      std::error_code ignored;
      if (fs::is_regular_file(folder / (name + suffix), ignored)) return folder / (name + suffix);
    }
    return std::nullopt;
  }

  void add(const std::string& file, ByteSource& contents) {
    const std::string bytes = batch_file.take(contents, file);
    const bool is_binary = file.ends_with(".bin") || file.ends_with(".bin.gz");
    Samples samples = is_binary ? from_records(bytes, file, source_) : from_pickle(bytes, file, source_);
    const auto [least, most] = std::ranges::minmax(samples.labels);
    if (least < 0 || most >= classes_) {
      throw damaged(file, "it has the label ", least < 0 ? least : most, ", outside 0 to ", classes_ - 1);
    }
    parts_[bare_name(file)] = std::move(samples);
  }

  void require_all(const fs::path& place) const {
    for (const std::string& name : wanted_) {
      if (!parts_.contains(name)) {
        throw Error(ExitCode::bad_data, place / name,
                    ": no such file, with or without .bin; put it beside the other files");
      }
    }
  }

  const Source& source_;
  std::vector<std::string> wanted_;
  std::int64_t classes_;
  std::map<std::string, Samples> parts_;
};

}  // namespace

void CifarImageSet::describe(Fields& f) {
  ImageSet::describe(f);
  f("use_ffcv", use_ffcv, "Must be false: the images are held in memory, so FFCV has nothing to speed up.");
  f.refuse({"ffcv_dir", "ffcv_dest", "ffcv_write_dataset"},
           "FFCV is not used, as the images are held in memory; remove this key");
}

void CifarImageSet::resolve(Checker& check) {
  ImageSet::resolve(check);
  if (use_ffcv) check.fail("use_ffcv", "FFCV is not used, as the images are held in memory; write false");
}

DatasetPtr CifarImageSet::read(const fs::path& folder, bool train) const {
  const Source from = source();
  SplitReader reader(from, train, published_info().target.num_classes);
  if (std::ranges::none_of(from.folders, [&](const std::string& name) { return reader.read_folder(folder / name); })) {
    fs::path archive = folder / (from.name + "-binary.tar.gz");
    if (!path_exists(archive)) archive = folder / (from.name + "-python.tar.gz");
    if (!path_exists(archive)) fetch(archive, "https://www.cs.toronto.edu/~kriz", std::span(&from.md5, 1));
    reader.read_archive(archive);
  }
  auto [pixels, labels] = reader.joined();
  return std::make_shared<ByteImages>(published_info(), std::move(pixels), std::move(labels), train ? crop_padding : 0);
}

Source Cifar10::source() const {
  return {.name = "cifar-10",
          .folders = {"cifar-10-batches-py", "cifar-10-batches-bin", ""},
          .train_files = {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"},
          .test_file = "test_batch",
          .labels_key = "labels",
          .label_bytes = 1,
          .md5 = "c58f30108f718f92721af3b95e74349a"};
}

DataInfo Cifar10::published_info() const {
  return {
      .input_shape = {3, 32, 32},
      .target = {.num_classes = 10,
                 .names = {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"}},
      .divisor = 255,
      .mean = cifar10_statistics().mean,
      .stddev = cifar10_statistics().stddev};
}

Source Cifar100::source() const {
  return {.name = "cifar-100",
          .folders = {"cifar-100-python", "cifar-100-binary", ""},
          .train_files = {"train"},
          .test_file = "test",
          .labels_key = "fine_labels",
          .label_bytes = 2,
          .md5 = "eb9058c3a382ffc7106e4002c42a8d85"};
}

DataInfo Cifar100::published_info() const {
  return {.input_shape = {3, 32, 32},
          .target = {.num_classes = 100},
          .divisor = 255,
          .mean = cifar100_statistics().mean,
          .stddev = cifar100_statistics().stddev};
}

}  // namespace trainctl
