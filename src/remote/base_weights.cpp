#include "remote/base_weights.h"

#include <nlohmann/json.hpp>

#include "io/files/json_tree.h"

namespace trainctl {

std::optional<BaseWeights> BaseWeights::among(const Assets& assets, const std::string& place) {
  const auto text = assets.find(asset);
  if (text == assets.end()) return std::nullopt;
  const auto damaged = [&] {
    return Error(ExitCode::bad_data, place, ": its ", asset, " is damaged; use another checkpoint");
  };
  BaseWeights base;
  try {
    const auto record = nlohmann::json::parse(standard_json(text->second));
    record.at("source").get_to(base.source);
    record.at("commit").get_to(base.commit);
    for (const auto& [name, entry] : record.at("tensors").items()) {
      base.tensors[name] = {.name = entry.at("name"), .checksum = entry.at("checksum")};
    }
  } catch (const nlohmann::json::exception&) {
    throw damaged();
  }
  // They become a path in the cache, and an address.
  const bool is_valid =
      base.is_on_hub() ? is_hub_id(base.source) && is_commit_hash(base.commit) : base.source.starts_with('/');
  if (!is_valid) throw damaged();
  return base;
}

std::string BaseWeights::to_json() const {
  nlohmann::json entries = nlohmann::json::object();
  for (const auto& [name, entry] : tensors) entries[name] = {{"name", entry.name}, {"checksum", entry.checksum}};
  const nlohmann::json record = {{"source", source}, {"commit", commit}, {"tensors", entries}};
  return record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Weights BaseWeights::open(bool may_download, const std::string& place) const {
  const std::string needs = cat(place, ": needs the frozen weights of ", name());
  if (is_on_hub() && !may_download) {
    const fs::path snapshot = HubCache(Repository::cache_name(source, Repository::Type::model)).place_of(commit, "");
    if (!path_exists(snapshot) || !has_pretrained_weights(Repository::open(snapshot))) {
      throw Error(ExitCode::bad_data, needs,
                  ", which are not in the cache, and nothing is downloaded on a checkpoint's word; fetch them with "
                  "trainctl inspect ",
                  name());
    }
    return read_pretrained_weights(Repository::open(snapshot));
  }
  if (!is_on_hub() && !path_exists(source)) {
    throw Error(ExitCode::bad_data, needs, ", and that folder is gone; put it back, or a link to where it is now");
  }
  try {
    return read_pretrained_weights(Repository::open(name()));
  } catch (const Error& error) {
    throw Error(error.code(), place, ": needs its frozen weights: ", error.what());
  }
}

}  // namespace trainctl
