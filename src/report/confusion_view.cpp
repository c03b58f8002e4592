#include "report/confusion_view.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>

#include "base/error.h"

namespace trainctl {
namespace {

using nlohmann::json;
using Cells = std::vector<std::array<std::size_t, 3>>;

/// Nothing unless it is a list of [true, predicted, count] within the classes.
std::optional<Cells> cells_of(const json& list, std::size_t classes) {
  const auto is_cell = [&](const json& cell) {
    return cell.is_array() && cell.size() == 3 && std::ranges::all_of(cell, &json::is_number_unsigned) &&
           cell[0] < classes && cell[1] < classes;
  };
  return list.is_array() && std::ranges::all_of(list, is_cell) ? std::optional(list.get<Cells>()) : std::nullopt;
}

std::vector<std::size_t> most_confused(const Cells& cells, std::size_t classes, std::size_t most) {
  std::vector<std::size_t> mistakes(classes);
  for (const auto& [truth, guess, count] : cells) {
    for (const std::size_t label : {truth, guess}) mistakes[label] += truth == guess ? 0 : count;
  }
  std::vector<std::size_t> labels(classes);
  std::iota(labels.begin(), labels.end(), 0);
  std::ranges::stable_sort(labels, std::greater{}, [&](std::size_t label) { return mistakes[label]; });
  labels.resize(std::min(classes, most));
  std::ranges::sort(labels);
  return labels;
}

json view_of(const Cells& cells, const std::vector<std::string>& names, std::size_t most) {
  constexpr std::size_t longest_name = 40;
  const std::vector<std::size_t> shown = most_confused(cells, names.size(), most);
  // A last column takes the predictions of classes that are not shown.
  std::vector rows(shown.size(), std::vector<std::size_t>(shown.size() + (shown.size() < names.size() ? 1 : 0)));
  const auto place = [&](std::size_t label) {
    return static_cast<std::size_t>(std::ranges::find(shown, label) - shown.begin());
  };
  for (const auto& [truth, guess, count] : cells) {
    if (place(truth) < shown.size()) rows[place(truth)][place(guess)] += count;
  }
  json view = {{"rows", rows}, {"of", names.size()}, {"classes", json::array()}};
  for (const std::size_t label : shown) view["classes"].push_back(shortened(names[label], longest_name));
  return view;
}

}  // namespace

std::string shortened(const std::string& text, std::size_t most) {
  if (text.size() <= most) return text;
  while (most > 0 && (static_cast<unsigned char>(text[most]) & 0xC0U) == 0x80U) --most;
  return text.substr(0, most) + "…";
}

std::string confusion_views(const fs::path& file, std::size_t most_classes) {
  const std::string text = read_file(file);
  const auto unreadable = [&](const auto&... place_and_cause) {
    return Error(ExitCode::bad_data, file, place_and_cause..., ", so the file is left out; correct or delete it");
  };
  json stored;
  try {
    stored = json::parse(text);
  } catch (const json::parse_error& error) {
    const std::string_view before = std::string_view(text).substr(0, std::min(error.byte, text.size()) - 1);
    throw unreadable(':', 1 + std::ranges::count(before, '\n'), ": is not valid JSON");
  } catch (const json::out_of_range&) {
    throw unreadable(": has a number that is too large");
  }
  if (!stored.is_object()) throw unreadable(": is not a JSON object");
  if (!stored["classes"].is_array() || !std::ranges::all_of(stored["classes"], &json::is_string)) {
    throw unreadable(": classes: is not a list of names");
  }
  if (!stored["batch"].is_number_integer()) throw unreadable(": batch: is not a count of steps");
  if (!stored["counts"].is_object()) throw unreadable(": counts: is not an object with a list for each evaluator");

  const auto names = stored["classes"].get<std::vector<std::string>>();
  json views = json::array();
  for (const auto& [label, list] : stored["counts"].items()) {
    const std::optional<Cells> cells = cells_of(list, names.size());
    if (!cells) {
      throw unreadable(": counts: ", in_quotes(label), " is not a list of [true, predicted, count] with classes below ",
                       names.size());
    }
    json& view = views.emplace_back(view_of(*cells, names, most_classes));
    view["label"] = label;
    view["batch"] = stored["batch"];
  }
  return views.dump();
}

}  // namespace trainctl
