#pragma once

#include "base/assets.h"
#include "base/files.h"
#include "core/data_info.h"

namespace trainctl {

struct Model;

/// An export's model.py.
struct ModelScript {
  std::string source;  ///< Empty if there is none.
  bool has_predict = false;
};

/// Whether an export wrote the file.
bool is_model_script(const fs::path& file);

/// It has the network as a PyTorch module if PyTorch has all its layers. It has `predict` if Python can build the
/// network in some way, and each raw sample has one answer. `files` are the export's others.
ModelScript model_script(const Model& model, const DataInfo& data, const Assets& files);

}  // namespace trainctl
