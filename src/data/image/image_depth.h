#pragma once

#include <span>
#include <string>

#include "core/data_info.h"
#include "io/images/image.h"

namespace trainctl {

inline double white_of(int bit_depth) { return bit_depth == 16 ? 65535 : 255; }

/// The depth of most of these files. Those that cannot be read are passed over.
int usual_bit_depth(std::span<const std::string> files);

/// Sensors fill only part of 16 bits, where the usual `mean` and `stddev` would leave all samples nearly alike. If
/// these files do so, it puts their own statistics in `info`, and returns true.
bool fit_narrow_statistics(std::span<const std::string> files, DataInfo& info);

/// Throws BadImage for a file whose depth is not the model's, unless both are known to span black to white.
Image decode_for_model(const EncodedImage& encoded, ImageRequest request, const DataInfo& info);

}  // namespace trainctl
