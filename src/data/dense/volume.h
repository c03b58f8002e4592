#pragma once

#include "base/files.h"
#include "core/batch.h"
#include "core/data_info.h"

namespace trainctl {

// Volumes are npy files of [channels, slices, height, width].

/// The file's array, which stays in the file. One of three dimensions has one channel.
Tensor map_volume(const fs::path& file);

/// The part of [..., height, width] that has a sample's size and its corner at that pixel, padded with `filler`.
Tensor window_of(const Tensor& slice, std::int64_t top, std::int64_t left, const DataInfo& info, double filler);

/// Throws unless it has the model's channels. It has no mask yet.
WholeImage whole_volume(const fs::path& file, const DataInfo& info);

/// The files named like 7_x.npy in a folder, in the order of their names. Throws if there is none.
std::vector<std::string> list_volumes(const fs::path& folder);

}  // namespace trainctl
