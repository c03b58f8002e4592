#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.h"

namespace trainctl::tensorboard {

// TensorBoard's event files: TFRecords that each hold an Event message. These functions give whole records, timed now.

std::string file_header();
std::string scalar(std::int64_t step, std::string_view tag, double value);
/// TensorBoard shows it as it is, not as Markdown.
std::string plain_text(std::int64_t step, std::string_view tag, std::string_view text);
/// Makes a TensorBoard that is running forget what it has read from this step on.
std::string restart(std::int64_t step);

/// The highest step in a file of such records, or -1.
std::int64_t last_step(const fs::path& file);
/// Cuts such a file at the first record from `step` on, or at the first that is damaged. It goes if no step is left.
void cut_at(const fs::path& file, std::int64_t step);

}  // namespace trainctl::tensorboard
