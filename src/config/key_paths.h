#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/fields.h"

namespace trainctl {

/// Something that an override can set: a field, or one entry of a choice as a whole.
struct KeyPath {
  std::vector<std::string> parts;
  std::string without_entries;  ///< The dotted path, less the registry names.
  FieldInfo field;
  bool is_entry = false;  ///< The last part names an entry of `field`.
  bool takes_suffix = true;
  Node default_value;

  std::string full() const;
};

/// Every key that exists, given what the canonical `recipe` has chosen.
std::vector<KeyPath> key_paths(const Node& recipe, const Kind& root);

/// The key that `name` stands for: by its full path, its path without registry names, or a suffix of either.
/// Throws BadValue if there is none, or more than one.
KeyPath find_key(std::string_view name, const Node& recipe, const Kind& root);

}  // namespace trainctl
