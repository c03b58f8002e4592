#pragma once

#include <cstdint>

#include "config/fields.h"
#include "config/problems.h"

namespace trainctl {

/// Rewrites the choices in the value of `field` to one spelling: a mapping from `name` or `name+label` to a body.
void canonicalize(Node& value, const FieldInfo& field, const std::string& path, Problems& problems);
/// The same for a mapping that `kind` reads.
void canonicalize(Node& mapping, const Kind& kind, const std::string& path, Problems& problems);

/// Adds an entry to a list of choices, labelled `+1`, `+2`... if its name is taken.
void append_entry(Node& entries, Node entry);

/// How one recipe meets another. They differ for lists of choices alone; docs/recipes.md has the table.
enum class Layering : std::uint8_t { inheriting, command_line };

/// Lays the canonical mapping `upper` over `lower`.
Node lay_over(Node lower, Node upper, const Kind& kind, Layering layering);

/// Gives each top-level choice that has a fallback and nothing chosen its fallback.
void apply_fallbacks(Node& recipe, const Kind& root);

}  // namespace trainctl
