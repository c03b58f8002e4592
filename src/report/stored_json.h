#pragma once

#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

/// What the readers of a run's small JSON files share.
namespace trainctl {

/// [true, predicted, count]
using CountedCells = std::vector<std::array<std::size_t, 3>>;

/// The error for a damaged file. Its message goes on from the file's name.
Error left_out(const fs::path& file, std::string_view place_and_cause);

/// An object with a count of steps under `batch`.
nlohmann::json read_evaluation_file(const fs::path& file);

/// Nothing unless it is a list of such cells in a square of that side.
std::optional<CountedCells> counted_cells(const nlohmann::json& list, std::size_t side);

/// At most about `most` bytes of `text`, with an ellipsis if it is cut.
std::string shortened(const std::string& text, std::size_t most);

}  // namespace trainctl
