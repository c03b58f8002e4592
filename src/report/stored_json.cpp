#include "report/stored_json.h"

#include <algorithm>

#include "io/files/size_limit.h"

namespace trainctl {

Error left_out(const fs::path& file, std::string_view place_and_cause) {
  return Error(ExitCode::bad_data, file, place_and_cause, ", so the file is left out; correct or delete it");
}

nlohmann::json read_evaluation_file(const fs::path& file) {
  constexpr SizeLimit limit{"a run's diagnostics", 64, "it is left out"};
  const std::string text = limit.read(file);
  nlohmann::json stored;
  try {
    stored = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    const std::string_view before = std::string_view(text).substr(0, std::min(error.byte, text.size()) - 1);
    throw left_out(file, cat(':', 1 + std::ranges::count(before, '\n'), ": is not valid JSON"));
  } catch (const nlohmann::json::out_of_range&) {
    throw left_out(file, ": has a number that is too large");
  }
  if (!stored.is_object()) throw left_out(file, ": is not a JSON object");
  if (!stored["batch"].is_number_integer()) throw left_out(file, ": batch: is not a count of steps");
  return stored;
}

std::optional<CountedCells> counted_cells(const nlohmann::json& list, std::size_t side) {
  const auto is_cell = [&](const nlohmann::json& cell) {
    return cell.is_array() && cell.size() == 3 && std::ranges::all_of(cell, &nlohmann::json::is_number_unsigned) &&
           cell[0] < side && cell[1] < side;
  };
  if (!list.is_array() || !std::ranges::all_of(list, is_cell)) return std::nullopt;
  return list.get<CountedCells>();
}

std::string shortened(const std::string& text, std::size_t most) {
  if (text.size() <= most) return text;
  while (most > 0 && (static_cast<unsigned char>(text[most]) & 0xC0U) == 0x80U) --most;
  return text.substr(0, most) + "…";
}

}  // namespace trainctl
