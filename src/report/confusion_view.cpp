#include "report/confusion_view.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/encoding.h"

namespace trainctl {
namespace {

using nlohmann::json;
using Cells = std::vector<std::array<std::size_t, 3>>;

std::vector<std::size_t> most_confused(const Cells& cells, std::size_t classes, std::size_t most) {
  std::vector<std::size_t> mistakes(classes);
  for (const auto& [truth, guess, count] : cells) {
    for (const std::size_t label : {truth, guess}) mistakes.at(label) += truth == guess ? 0 : count;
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
  const std::string text = decode_text(read_file(file));
  try {
    const json stored = json::parse(text);
    const auto names = stored.at("classes").get<std::vector<std::string>>();
    json views = json::array();
    for (const auto& [label, cells] : stored.at("counts").items()) {
      json& view = views.emplace_back(view_of(cells.get<Cells>(), names, most_classes));
      view["label"] = label;
      view["batch"] = stored.at("batch").get<std::int64_t>();
    }
    return views.dump();
  } catch (const std::exception&) {
    throw Error(ExitCode::bad_data, file, ": is not as trainctl wrote it, so it is left out");
  }
}

}  // namespace trainctl
