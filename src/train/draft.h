#pragma once

#include "base/files.h"
#include "config/arguments.h"

namespace trainctl {

/// A commented recipe that trains on a table, a folder of images or arrays. `overrides` set the data's keys.
std::string draft_recipe(const fs::path& data, const std::vector<Override>& overrides);

/// What differs between the kinds of data.
struct Draft {
  std::string about;     ///< One line.
  std::string data;      ///< YAML under the data set's name, after its path.
  std::string model;     ///< YAML under `model`.
  std::string val_data;  ///< YAML under `val_dataset`. Empty to hold samples out.
  std::int64_t samples = 0;
  std::int64_t largest_batch = 512;
  bool has_classes = true;
};

struct ImageFolder;
struct TableData;

/// They fill in the keys that they choose.
Draft draft_for_table(TableData& table);
Draft draft_for_images(ImageFolder& folder);

/// YAML for a multi-layer perceptron, and for a convolutional network over images with sides of this many pixels.
std::string perceptron_yaml(bool has_classes);
std::string convolutional_yaml(std::int64_t side);

}  // namespace trainctl
