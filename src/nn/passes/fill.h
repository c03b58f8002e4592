#pragma once

#include "core/model.h"

namespace trainctl {

/// The type in which the entry is held, once it has been given its values.
at::ScalarType held_type(const StoreEntry& entry);
/// Whether that loses bits.
bool is_rounded(const StoreEntry& entry);
/// Of the whole tensor in that type. A quantised one is [outputs, bytes].
std::vector<std::int64_t> packed_shape(const StoreEntry& entry);
/// The first of those, which is known before the values are.
std::int64_t packed_rows(const StoreEntry& entry);

/// Draws or reads what this rank holds of the entry, in its type, a few megabytes at a time.
void fill_entry(const StoreEntry& entry);

}  // namespace trainctl
