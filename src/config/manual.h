#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/fields.h"

/// Documents made from the field tree.
namespace trainctl {

/// Help for a key or a registry entry, by its path or an ending of it; for all top-level keys if `name` is empty.
std::string describe_key(std::string_view name, const Kind& root);

/// Every key and registry entry, in Markdown.
std::string reference_page(const Kind& root);

/// A recipe to fill in: required keys blank, the others at their defaults.
std::string recipe_template(const Kind& root, bool with_comments);

/// Every dotted path that some recipe could have, with and without registry names.
std::vector<std::string> all_key_names(const Kind& root);

}  // namespace trainctl
