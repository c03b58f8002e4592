#include "checkpoint/tensor_state.h"

#include <set>

#include "base/log.h"
#include "core/dtype.h"

namespace trainctl {

namespace {

using StoredByName = std::map<std::string, const StoredTensor*>;

/// `tensor` takes the `rows` of what is stored.
void restore(const StoredTensor& stored, const std::string& place, const Tensor& tensor, const RowShard& rows = {},
             std::string_view other_remedy = "") {
  if (!scalar_type_named(stored.dtype)) {
    throw Error(ExitCode::bad_data, place, " has the type ", stored.dtype, "; convert it to F32");
  }
  std::vector<std::int64_t> shape = tensor.sizes().vec();
  const bool is_part = rows.is_part() && !shape.empty();
  if (is_part) shape[0] = rows.total_rows;
  if (stored.shape != shape) {
    throw Error(ExitCode::bad_data, place, " has shape ", shape_text(stored.shape), ", but this model needs ",
                shape_text(shape), "; use the model that it was saved from", other_remedy);
  }
  assign(tensor, source_of(stored).from(is_part ? rows.begin() * (stored.numel() / shape[0]) : 0));
}

std::string few_names(const std::set<std::string>& names) { return few_of(std::vector(names.begin(), names.end())); }

/// The stored tensors under `prefix`, by all their names without it.
StoredByName stored_under(const Checkpoint& checkpoint, std::string_view prefix) {
  StoredByName found;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = &tensor;
  }
  for (const auto& [alias, name] : checkpoint.aliases) {
    if (alias.starts_with(prefix) && checkpoint.tensors.contains(name)) {
      found[alias.substr(prefix.size())] = &checkpoint.tensors.at(name);
    }
  }
  return found;
}

/// Drops the prefixes that Composer, DataParallel, torch.compile and Lightning put on names, if more names match so.
StoredByName unwrapped(StoredByName stored, const TensorStore& model) {
  const auto matches = [&](const StoredByName& names) {
    return std::ranges::count_if(model, [&](const StoreEntry& entry) { return names.contains(entry.name); });
  };
  StoredByName shorter = stored;
  for (int layer = 0; layer < 3; ++layer) {
    for (const std::string_view prefix : {"module.", "_orig_mod.", "model."}) {
      StoredByName next;
      for (const auto& [name, tensor] : shorter) {
        next[name.starts_with(prefix) ? name.substr(prefix.size()) : name] = tensor;
      }
      shorter = std::move(next);
      if (matches(shorter) > matches(stored)) stored = shorter;
    }
  }
  return stored;
}

/// Takes the names that match a pattern out of `stored`, and returns the model's entries that are left to fill.
TensorStore without_ignored(TensorStore model, StoredByName& stored, const std::vector<std::string>& patterns) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : stored) names.push_back(name);
  for (const StoreEntry& entry : model) names.push_back(entry.name);
  for (const std::string& pattern : patterns) {
    const auto is_match = [&](const std::string& name) { return matches_name(pattern, name); };
    if (std::ranges::none_of(names, is_match)) throw BadKey("load_ignore_keys", no_match_message(pattern, names));
    std::erase_if(stored, [&](const auto& entry) { return is_match(entry.first); });
    std::erase_if(model, [&](const StoreEntry& entry) { return is_match(entry.name); });
  }
  if (model.empty() && !patterns.empty()) {
    throw BadKey("load_ignore_keys", "leaves nothing to load; make the patterns narrower");
  }
  return model;
}

std::string key_to_ignore(const std::set<std::string>& names, const std::vector<std::string>& ignored) {
  constexpr std::size_t most_shown = 6;
  std::set<std::string> layers(ignored.begin(), ignored.end());
  for (const std::string& name : names) {
    const std::string layer = name.substr(0, name.rfind('.'));
    layers.insert(names.contains(layer + ".weight") && names.contains(layer + ".bias") ? layer : name);
  }
  if (layers.size() > most_shown) return "load_ignore_keys";
  return cat("'load_ignore_keys=[", join(std::vector(layers.begin(), layers.end()), ", "), "]'");
}

void report_differences(const std::string& name, const std::set<std::string>& missing,
                        const std::set<std::string>& unused, const RestoreOptions& options) {
  const std::string extra = unused.empty() ? "" : "the model has no " + few_names(unused);
  std::set<std::string> refused = missing;
  if (options.strict) refused.insert(unused.begin(), unused.end());
  if (!missing.empty()) {
    throw Error(ExitCode::bad_data, name, ": it lacks ", few_names(missing), extra.empty() ? "" : ", and ", extra,
                "; use the model that it was saved from, or leave those out with ",
                key_to_ignore(refused, options.ignored));
  }
  if (!refused.empty()) {
    throw Error(ExitCode::bad_data, name, ": ", extra,
                "; use the model that it was saved from, or leave those out with ",
                key_to_ignore(refused, options.ignored));
  }
  if (!extra.empty()) log::warning(name, ": ", extra);
}

/// The model has one tensor for these names, so all but one of several values would be lost.
void require_equal_copies(const std::vector<std::string>& names, const StoredByName& stored, const std::string& place) {
  for (const std::string& name : names) {
    const StoredTensor* first = stored.at(names[0]);
    if (stored.at(name) == first || stored.at(name)->bytes == first->bytes) continue;
    throw Error(ExitCode::bad_data, place, ": its ", names[0], " and ", name,
                " differ, but the model ties them; use the model that it was saved from, such as one with "
                "tie_word_embeddings: false");
  }
}

}  // namespace

std::map<std::string, TensorPlacement> placements_of(const TensorStore& model) {
  std::map<std::string, TensorPlacement> placements;
  for (const StoreEntry& entry : model) placements[entry.name] = entry.placement;
  return placements;
}

void restore_model(const Checkpoint& checkpoint, const std::string& name, const TensorStore& model,
                   const RestoreOptions& options) {
  StoredByName stored = unwrapped(stored_under(checkpoint, "model."), model);
  TensorStore wanted = without_ignored(model, stored, options.ignored);
  if (options.state_dict_only) {
    std::erase_if(wanted, [](const StoreEntry& entry) { return !entry.in_state_dict; });
  } else {
    stored.merge(stored_under(checkpoint, "state.model."));
  }

  std::set<const StoredTensor*> used;
  std::set<std::string> missing;
  for (StoreEntry& entry : wanted) {
    entry.aliases.push_back(entry.name);
    std::erase_if(entry.aliases, [&](const std::string& own) { return !stored.contains(own); });
    if (entry.aliases.empty()) missing.insert(entry.name);
    require_equal_copies(entry.aliases, stored, name);
    for (const std::string& own : entry.aliases) {
      restore(*stored.at(own), cat(name, ": ", own), entry.tensor, {},
              options.state_dict_only ? ", or leave it out with load_ignore_keys" : "");
      used.insert(stored.at(own));
    }
  }
  std::set<std::string> unused;
  for (const auto& [own, tensor] : stored) {
    if (!used.contains(tensor)) unused.insert(own);
  }
  if (missing.size() == wanted.size()) {
    throw Error(ExitCode::bad_data, name, ": none of its weights (", few_names(unused), ") is one of this model's (",
                few_names(missing), "); use the model that it was saved from");
  }
  // Older releases of PyTorch did not store batch norm's counter, and no result depends on it.
  std::erase_if(missing, [](const std::string& own) { return own.ends_with("num_batches_tracked"); });
  if (options.is_optional != nullptr) std::erase_if(missing, options.is_optional);
  report_differences(name, missing, unused, options);
}

void restore_optimizer(const Checkpoint& checkpoint, const std::string& name, const Optimizer& optimizer,
                       const TensorStore& model, bool is_shard) {
  const NamedTensors state = optimizer.state();
  std::set<std::string> own_parameters;
  for (const auto& [key, tensor] : state) own_parameters.insert(parameter_of(key));
  std::set<std::string> different;
  const StoredByName stored = stored_under(checkpoint, "optimizer.");
  for (const auto& [key, tensor] : stored) {
    if (!is_shard || own_parameters.contains(parameter_of(key))) different.insert(key);
  }
  for (const auto& [key, tensor] : state) {
    if (different.erase(key) == 0) different.insert(key);
  }
  if (!different.empty()) {
    throw Error(ExitCode::bad_recipe, "optimizer: keeps other state than ", name, " holds (", few_names(different),
                "); keep the model, freeze and the optimizers as they were, or start a new run with load_path and "
                "load_weights_only=true");
  }
  const std::map<std::string, TensorPlacement> placements = placements_of(model);
  for (const auto& [key, tensor] : state) {
    restore(*stored.at(key), cat(name, ": ", key), tensor, placements.at(parameter_of(key)).shard);
  }
}

void restore_algorithms(const Checkpoint& checkpoint, const std::string& name, const AlgorithmTensors& algorithms,
                        const TensorStore& model) {
  const std::map<std::string, TensorPlacement> placements = placements_of(model);
  for (const auto& [algorithm, tensors] : algorithms) {
    if (!checkpoint.state.contains(algorithm)) continue;
    for (const auto& [own, tensor] : tensors) {
      const std::string key = cat("state.", algorithm, '.', own);
      if (!checkpoint.tensors.contains(key)) {
        throw Error(ExitCode::bad_data, name, ": it lacks ", key, "; keep the model and freeze as they were");
      }
      restore(checkpoint.tensors.at(key), cat(name, ": ", key), tensor, placements.at(own).held_rows());
    }
  }
}

void adopt_average(Checkpoint& checkpoint, const std::string& algorithm) {
  for (const auto& [name, average] : stored_under(checkpoint, cat("state.", algorithm, '.'))) {
    for (const char* prefix : {"model.", "state.model."}) {
      if (checkpoint.tensors.contains(prefix + name)) checkpoint.tensors[prefix + name] = *average;
    }
  }
}

void restore_from_algorithm(const Checkpoint& checkpoint, const std::string& name, const std::string& algorithm,
                            const TensorStore& model) {
  const StoredByName stored = stored_under(checkpoint, cat("state.", algorithm, '.'));
  for (const StoreEntry& entry : model) {
    if (stored.contains(entry.name)) restore(*stored.at(entry.name), cat(name, ": ", entry.name), entry.tensor);
  }
}

}  // namespace trainctl
