#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace trainctl::dist {

// An accelerator is `cpu` or `gpu`. All of these throw for any other, `mps` included.

/// How many GPUs can be used. It starts CUDA, after which this process can neither fork a rank nor choose another GPU.
int count_gpus();
/// The same from a child process, which leaves this one as it is. No thread may be running.
int count_gpus_from_outside();
/// For when there is none.
Error no_gpu();

/// `cpu` or `cuda`.
std::string accelerator_to_device(const std::string& accelerator);

enum class Repeats : bool { refused, allowed };

/// The ids in a list like `0,1`, whose size is the number of ranks. Without a list: all GPUs, or one CPU.
std::vector<std::string> parse_devices(const std::string& accelerator, const std::optional<std::string>& devices,
                                       Repeats repeats = Repeats::refused);

/// Hides all GPUs from this process but the one at this position among those that it sees.
void keep_one_gpu_visible(int position);
void check_single_device_visible(const std::string& accelerator);

/// A debug line for each.
void log_device_info(const std::string& accelerator, const std::vector<std::string>& device_ids);

}  // namespace trainctl::dist
