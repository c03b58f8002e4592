#pragma once

#include "config/checker.h"
#include "config/fields.h"

namespace trainctl {

enum class SyntheticFormat : std::uint8_t { contiguous_format, channels_last, preserve_format };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<SyntheticFormat> = {"contiguous_format", "channels_last",
                                                                                "preserve_format"};

/// The keys with which random data stands in for a published set.
struct SyntheticSettings {
  bool is_used = false;
  std::int64_t unique_samples = 100;
  std::string device = "cpu";
  SyntheticFormat format = SyntheticFormat::contiguous_format;

  void describe(Fields& f) {
    f("use_synthetic", is_used, "Use random data of the same shape, and read no files.");
    f("synthetic_num_unique_samples", unique_samples, "How many different synthetic samples there are.", {.min = 1});
    f("synthetic_device", device, "Where synthetic samples are kept. Only `cpu`.");
    f("synthetic_memory_format", format, "Memory layout of synthetic batches.");
  }

  void resolve(Checker& check, bool has_channels) const {
    if (lower(device) != "cpu") {
      check.fail("synthetic_device", "samples are made on the CPU, whichever device trains; write cpu");
    }
    if (format == SyntheticFormat::channels_last && !has_channels) {
      check.fail("synthetic_memory_format", "text has no channels; remove this key");
    }
  }
};

}  // namespace trainctl
