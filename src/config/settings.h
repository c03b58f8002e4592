#pragma once

#include <string>
#include <vector>

#include "config/fields.h"

namespace trainctl {

/// One key of a resolved tree, for comparing and hashing. A choice's value is the names chosen.
struct Setting {
  std::string path;
  Node value;
  ValueType type;
  bool is_default = false;

  std::string text() const;
};

/// Every key under `hparams`, an object of this `kind`, parents first.
std::vector<Setting> list_settings(Hparams& hparams, const Kind& kind);

}  // namespace trainctl
