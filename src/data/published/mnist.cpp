#include "data/published/mnist.h"

#include <algorithm>

#include "data/image/byte_images.h"
#include "io/tensors/idx.h"

namespace trainctl {
namespace {

constexpr std::array<std::string_view, 4> file_names = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                                        "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"};

/// The file under any of the names that downloading and unpacking give it.
std::optional<fs::path> find_in(const fs::path& folder, std::string_view name) {
  for (const std::string& stem : {std::string(name), replace_all(name, "-idx", ".idx")}) {
    for (const fs::path& path : {folder / stem, folder / (stem + ".gz"), folder / stem / stem}) {
      std::error_code ignored;
      if (fs::is_regular_file(path, ignored)) return path;
    }
  }
  return std::nullopt;
}

}  // namespace

IdxImageSet::Source Mnist::source() const {
  return {.folder = "MNIST",
          .home = "https://ossci-datasets.s3.amazonaws.com/mnist",
          .md5s = {{{"f68b3c2dcbeaaa9fbdd348bbdeb94873"},
                    {"d53e105ee54ea40749a09fcbcd1e9432"},
                    {"9fb629c4189551a2d022fa330f9573f3"},
                    {"ec29112dd5afa0611ce80d1b7f02629c"}}}};
}

IdxImageSet::Source FashionMnist::source() const {
  // The second checksum is that of Debian's copy, which is compressed differently.
  const auto either = [](std::string_view original, std::string_view debian) { return std::vector{original, debian}; };
  return {.folder = "FashionMNIST",
          .home = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
          .md5s = {either("8d4fb7e6c68d591d4c3dfef9ec88bf0d", "cf8536b0aa1a6ac5fa3f23001093305c"),
                   either("25c81989df183df01b3e8a0aad5dffbe", "10bea18fdb374794d4bb42e356e600c9"),
                   either("bef4ecab320f06d8554ea6380940ec79", "f78720b4224f21cce2f2ccf2d7a94c9a"),
                   either("bb300cfdad3c16e7a12a480ee83cd310", "0d30e22e447f3c33dab9ed536400ac01")},
          .class_names = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
                          "Ankle boot"}};
}

DataInfo IdxImageSet::published_info() const {
  return {.input_shape = {1, 28, 28}, .target = {.num_classes = 10, .names = source().class_names}, .divisor = 255};
}

fs::path IdxImageSet::locate(const fs::path& folder, std::size_t file) const {
  const Source from = source();
  const std::string_view name = file_names.at(file);
  const fs::path downloads = folder / from.folder / "raw";
  if (const auto path = find_in(downloads, name)) return *path;
  for (const fs::path& place : {folder / from.folder, folder / "raw", folder}) {
    if (const auto path = find_in(place, name)) return *path;
    // A download must not complete the user's own files: they may be another data set under the same names.
    if (std::ranges::any_of(file_names, [&](std::string_view other) { return find_in(place, other).has_value(); })) {
      throw Error(ExitCode::bad_data, place / name, ": no such file, gzipped or not; put it beside the other files");
    }
  }
  const fs::path target = (download ? downloads : folder) / cat(name, ".gz");
  fetch(target, from.home, from.md5s.at(file));
  return target;
}

DatasetPtr IdxImageSet::read(const fs::path& folder, bool train) const {
  const fs::path images_path = locate(folder, train ? 0 : 2);
  const fs::path labels_path = locate(folder, train ? 1 : 3);
  IdxArray images = read_idx(images_path, 3);
  const IdxArray label_bytes = read_idx(labels_path, 1);
  if (images.shape[0] != label_bytes.shape[0]) {
    throw Error(ExitCode::bad_data, labels_path, ": has ", label_bytes.shape[0], " labels, but ", images_path, " has ",
                images.shape[0], " images; use files that belong together");
  }
  std::vector<std::int64_t> labels(label_bytes.bytes.size());
  std::ranges::transform(label_bytes.bytes, labels.begin(), [](char byte) { return static_cast<std::uint8_t>(byte); });

  DataInfo info = published_info();
  info.input_shape = {1, images.shape[1], images.shape[2]};
  if (const std::int64_t classes = std::ranges::max(labels) + 1; classes > info.target.num_classes) {
    info.target.num_classes = classes;
    info.target.names.clear();
  }
  return std::make_shared<ByteImages>(std::move(info), std::move(images.bytes), std::move(labels));
}

}  // namespace trainctl
