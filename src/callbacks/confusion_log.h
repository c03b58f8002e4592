#pragma once

#include <filesystem>
#include <memory>

#include "core/data_info.h"

namespace trainctl {

class Callback;

/// Keeps the confusion matrices of the newest evaluation in `file`, for `trainctl report`.
std::unique_ptr<Callback> make_confusion_log(std::filesystem::path file, const DataInfo& data);

}  // namespace trainctl
