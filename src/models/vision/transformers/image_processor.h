#pragma once

#include "core/data_info.h"

namespace trainctl {

class Repository;

inline constexpr const char* image_processor_file = "preprocessor_config.json";

/// How the repository's image processor prepares images. Each of its keys is obeyed, changes nothing, or is refused.
/// `usual_family` is ViT, Bit or ConvNext, for a file that names no class.
DataInfo read_image_processor(Repository& repository, const std::string& usual_family, std::int64_t channels);

/// The file with which `transformers` prepares images as `data` says.
Node image_processor_settings(const DataInfo& data);

}  // namespace trainctl
