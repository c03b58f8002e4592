#include "report/confusion_view.h"

#include <algorithm>
#include <numeric>

#include "report/stored_json.h"

namespace trainctl {
namespace {

using nlohmann::json;

std::vector<std::size_t> most_confused(const CountedCells& cells, std::size_t classes, std::size_t most) {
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

json view_of(const CountedCells& cells, const std::vector<std::string>& names, std::size_t most) {
  constexpr std::size_t longest_name = 40;
  const std::vector<std::size_t> shown = most_confused(cells, names.size(), most);
  // A last column takes the predictions of classes that are not shown.
  std::vector rows(shown.size(), std::vector<std::size_t>(shown.size() + (shown.size() < names.size() ? 1 : 0)));
  const auto place = [&](std::size_t label) {
    return static_cast<std::size_t>(std::ranges::find(shown, label) - shown.begin());
  };
  std::vector<std::size_t> predicted(shown.size());
  for (const auto& [truth, guess, count] : cells) {
    if (place(truth) < shown.size()) rows[place(truth)][place(guess)] += count;
    if (place(guess) < shown.size()) predicted[place(guess)] += count;
  }
  json view = {{"rows", rows}, {"predicted", predicted}, {"of", names.size()}, {"classes", json::array()}};
  for (const std::size_t label : shown) view["classes"].push_back(shortened(names[label], longest_name));
  return view;
}

}  // namespace

std::string confusion_views(const fs::path& file, std::size_t most_classes) {
  json stored = read_evaluation_file(file);
  if (!stored["classes"].is_array() || !std::ranges::all_of(stored["classes"], &json::is_string)) {
    throw left_out(file, ": classes: is not a list of names");
  }
  if (!stored["counts"].is_object()) throw left_out(file, ": counts: is not an object with a list for each evaluator");

  const auto names = stored["classes"].get<std::vector<std::string>>();
  json views = json::array();
  for (const auto& [label, list] : stored["counts"].items()) {
    const std::optional<CountedCells> cells = counted_cells(list, names.size());
    if (!cells) {
      throw left_out(file, cat(": counts: ", in_quotes(label),
                               " is not a list of [true, predicted, count] with classes below ", names.size()));
    }
    json& view = views.emplace_back(view_of(*cells, names, most_classes));
    view["label"] = label;
    view["batch"] = stored["batch"];
  }
  return views.dump();
}

}  // namespace trainctl
