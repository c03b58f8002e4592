#pragma once

#include <filesystem>
#include <memory>

#include "core/data_info.h"

namespace trainctl {

class Callback;

/// Keeps what the newest evaluation shows of the model's mistakes, for `trainctl report`.
std::unique_ptr<Callback> make_diagnostics_log(std::filesystem::path confusion_file, std::filesystem::path plots_file,
                                               const DataInfo& data);

}  // namespace trainctl
