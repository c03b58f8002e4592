#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "core/data_info.h"

namespace trainctl {

class Callback;
struct State;

/// Keeps what the best evaluation shows of the model's mistakes, for `trainctl report`. `is_best` is asked after each.
std::unique_ptr<Callback> make_diagnostics_log(std::filesystem::path confusion_file, std::filesystem::path plots_file,
                                               const DataInfo& data, std::function<bool(const State&)> is_best);

}  // namespace trainctl
