#include "io/tensors/idx.h"

#include "base/machine.h"
#include "io/files/byte_order.h"
#include "io/files/gzip.h"

namespace trainctl {

IdxArray read_idx(const fs::path& path, int rank) {
  const auto damaged = [&](const auto&... cause) {
    return Error(ExitCode::bad_data, path, ": ", cause..., "; copy or download it again");
  };
  GzipSource source(path);
  const std::size_t header_size = 4 * (1 + static_cast<std::size_t>(rank));
  const std::string header = source.take(header_size);
  if (header.size() < header_size) throw damaged("the file is truncated inside its header");
  if (!header.starts_with(std::string{0, 0, 8, static_cast<char>(rank)})) {
    throw damaged("not an IDX file of ", rank == 1 ? "labels" : "images");
  }

  IdxArray array;
  double size = 1;
  for (std::size_t at = 4; at < header_size; at += 4) {
    const std::int64_t length = number_at(header, at, 4);
    array.shape.push_back(length);
    size *= static_cast<double>(length);
  }
  if (size == 0 || size > static_cast<double>(memory_size())) {
    throw damaged("its header gives the impossible shape ", shape_text(array.shape));
  }

  const auto expected = static_cast<std::size_t>(size);
  array.bytes = source.take(expected);
  if (array.bytes.size() < expected) {
    throw damaged("the file is truncated: it holds ", array.bytes.size(), " of ", expected, " bytes");
  }
  // Reading on to the end also makes zlib verify its checksum.
  if (!source.take(1).empty()) throw damaged("the file is longer than its header says");
  return array;
}

}  // namespace trainctl
