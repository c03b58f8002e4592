#pragma once

#include <string>
#include <utility>
#include <vector>

namespace trainctl {

/// A validation sample as a person can read it.
struct ShownSample {
  std::vector<std::pair<std::string, std::string>> fields;    ///< Titles and texts.
  std::vector<std::pair<std::string, std::string>> pictures;  ///< Titles and PNG files.
};

struct SampleGallery {
  std::string title;
  std::string note;
  bool is_table = false;  ///< Whether the samples have the same short fields.
  std::vector<ShownSample> samples;
};

/// The validation samples that the checkpoint gets most wrong, or a language model's answers before and after tuning.
/// It reads only what is on this machine.
SampleGallery sample_gallery(const std::string& checkpoint);

}  // namespace trainctl
