#include "data/dense/volume.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/from_blob.h>

#include "base/error.h"
#include "core/dtype.h"
#include "io/tensors/array_file.h"

namespace trainctl {

Tensor map_volume(const fs::path& file) {
  ArrayView view = map_npy(file);
  const std::optional<at::ScalarType> type = scalar_type_named(view.dtype);
  const bool has_values = std::ranges::count(view.shape, 0) == 0;
  if (!type || view.is_big_endian || view.shape.size() < 3 || view.shape.size() > 4 || !has_values) {
    throw Error(ExitCode::bad_data, file, ": holds ", view.dtype, " of shape ", shape_text(view.shape),
                "; save floats or signed integers of [channels, slices, height, width], in this machine's byte order");
  }
  if (view.is_fortran) std::ranges::reverse(view.shape);
  Tensor array =
      at::from_blob(const_cast<char*>(view.bytes.data()), view.shape, [owner = view.owner](void* /*data*/) {}, *type);
  if (view.is_fortran) array = array.dim() == 4 ? array.permute({3, 2, 1, 0}) : array.permute({2, 1, 0});
  return array.dim() == 3 ? array.unsqueeze(0) : array;
}

Tensor window_of(const Tensor& slice, std::int64_t top, std::int64_t left, const DataInfo& info, double filler) {
  const std::int64_t height = info.input_shape[1];
  const std::int64_t width = info.input_shape[2];
  const Tensor part = slice.slice(-2, top, top + height).slice(-1, left, left + width).to(at::kFloat);
  return at::constant_pad_nd(part, {0, width - part.size(-1), 0, height - part.size(-2)}, filler);
}

WholeImage whole_volume(const fs::path& file, const DataInfo& info) {
  const Tensor volume = map_volume(file);
  if (volume.size(0) != info.input_shape[0]) {
    throw Error(ExitCode::bad_data, file, ": has shape ", shape_text(volume.sizes()), ", but the model takes ",
                info.input_shape[0], " channels; save it as [channels, slices, height, width]");
  }
  const auto read_tile = [volume, info](std::int64_t slice, std::int64_t top, std::int64_t left) {
    return window_of(volume.select(1, slice), top, left, info, 0);
  };
  return {.file = file,
          .width = volume.size(3),
          .height = volume.size(2),
          .slices = volume.size(1),
          .shown_width = volume.size(3),
          .shown_height = volume.size(2),
          .read_tiles = [read_tile] { return WholeImage::TileReader(read_tile); }};
}

std::vector<std::string> list_volumes(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code unlisted;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unlisted)) {
    const std::string name = entry.path().filename();
    if (name.ends_with("_x.npy") && !name.starts_with('.')) files.push_back(entry.path());
  }
  if (files.empty()) throw Error(ExitCode::bad_data, folder, ": holds no volumes; name a folder of files like 7_x.npy");
  std::ranges::sort(files);
  return files;
}

}  // namespace trainctl
