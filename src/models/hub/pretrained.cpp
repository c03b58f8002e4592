#include "models/hub/pretrained.h"

#include <ATen/ops/empty.h>

#include <set>

#include "base/log.h"
#include "core/dtype.h"
#include "models/hub/source_adapter.h"
#include "remote/base_weights.h"

namespace trainctl {
namespace {

using NamedView = Weights::value_type;

const NamedView* stored_for(const StoreEntry& entry, const Weights& weights, const std::string& base_prefix) {
  std::vector<std::string> names = entry.aliases;
  names.insert(names.begin(), entry.name);
  for (const std::string& name : names) {
    // The first BERT models have TensorFlow's names for their norms.
    const std::string old =
        replace_all(replace_all(name, "LayerNorm.weight", "LayerNorm.gamma"), "LayerNorm.bias", "LayerNorm.beta");
    for (const std::string& spelling : {name, old}) {
      auto found = weights.find(spelling);
      if (found == weights.end() && spelling.starts_with(base_prefix)) {
        found = weights.find(spelling.substr(base_prefix.size()));
      }
      if (found == weights.end()) found = weights.find(base_prefix + spelling);
      if (found != weights.end()) return &*found;
    }
  }
  return nullptr;
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_name(pattern, name); });
}

/// Weights of a deeper model would fit a shallower one.
void report_leftovers(const Weights& weights, const std::set<const ArrayView*>& used, const PretrainedRules& rules,
                      const std::string& place) {
  std::vector<std::string> names;
  for (const auto& [name, view] : weights) {
    if (!matches_any(rules.spare, name) && !used.contains(&view)) names.push_back(name);
  }
  if (names.empty()) return;
  const std::string cause = cat(place, ": the model has no place for its ", few_of(names));
  const auto is_in_base = [&](const std::string& name) { return name.starts_with(rules.base_prefix); };
  const bool is_bare = std::ranges::none_of(weights, is_in_base, &Weights::value_type::first);
  if (rules.refuses_other_tensors && (is_bare || std::ranges::any_of(names, is_in_base))) {
    throw Error(ExitCode::bad_data, cause, "; name weights of this architecture");
  }
  log::warning(cause);
}

std::vector<std::string> names_of(const TensorStore& entries) {
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), &StoreEntry::name);
  return names;
}

/// Some models of 16 bits keep their norms in 32, so the type with the most bytes counts.
void note_dtype(const std::set<const ArrayView*>& used, Assets& assets) {
  std::map<std::string, std::size_t> bytes;
  for (const ArrayView* view : used) bytes[view->dtype] += view->bytes.size();
  const auto most = std::ranges::max_element(bytes, {}, [](const auto& entry) { return entry.second; });
  if (most != bytes.end() && is_among(most->first, {"F16", "BF16"})) assets[source_dtype_asset] = most->first;
}

BaseWeights base_in(const Repository& repository) {
  const std::string& name = repository.name();
  if (repository.commit().empty()) return {.source = fs::absolute(name).lexically_normal()};
  return {.source = name.substr(0, name.find('@')), .commit = repository.commit()};
}

void refuse_unused_of_adapter(const std::set<const ArrayView*>& used, const PretrainedRules& rules,
                              const std::string& place) {
  for (const auto& [name, view] : rules.of_adapter) {
    if (used.contains(&view) || matches_any(rules.spare, name)) continue;
    throw Error(ExitCode::bad_data, place, ": has no place for the adapter's ", name,
                "; check the adapter's base_model_name_or_path");
  }
}

}  // namespace

TensorSource source_for(const StoreEntry& entry, const ArrayView& view, const std::string& place) {
  const auto type = scalar_type_named(view.dtype);
  if (!type || c10::isFloatingType(*type) != entry.tensor.is_floating_point()) {
    throw Error(ExitCode::bad_data, place, ": ", entry.name, " has the type ", view.dtype,
                "; use weights that are not quantised");
  }
  return source_of(stored_tensor(view));
}

std::string base_checksum(const TensorSource& source, at::IntArrayRef shape) {
  return stored_tensor(source.converted(at::kFloat), shape).bytes.checksum();
}

TensorStore load_pretrained(Repository& repository, const TensorStore& model, const PretrainedRules& rules,
                            Assets& assets) {
  const Weights weights = read_pretrained_weights(repository);
  const std::string& place = repository.name();
  BaseWeights base = base_in(repository);
  TensorStore fresh;
  TensorStore missing;
  std::set<const ArrayView*> used;
  std::set<const ArrayView*> used_of_adapter;
  for (const StoreEntry& entry : model) {
    const bool is_head = matches_any(rules.heads, entry.name);
    const NamedView* of_base = stored_for(entry, weights, rules.base_prefix);
    const NamedView* of_adapter = stored_for(entry, rules.of_adapter, rules.base_prefix);
    if (matches_any(rules.replaced, entry.name) || (of_base == nullptr && of_adapter == nullptr)) {
      if (!entry.name.ends_with("num_batches_tracked")) (is_head ? fresh : missing).push_back(entry);
      continue;
    }
    if (of_base != nullptr) used.insert(&of_base->second);
    if (of_adapter != nullptr) used_of_adapter.insert(&of_adapter->second);
    const auto& [stored_name, view] = of_adapter != nullptr ? *of_adapter : *of_base;
    const at::IntArrayRef shape = entry.tensor.sizes();
    TensorSource source = source_for(entry, view, place);
    bool fits = shape == view.shape;
    if (fits && of_adapter == nullptr && c10::isFloatingType(source.type)) base.tensors[entry.name] = {stored_name};
    if (!fits && rules.refit) {
      const Tensor stored = at::empty(view.shape, entry.tensor.scalar_type());
      source.copy_to(stored);
      const Tensor refitted = rules.refit(entry.name, stored, shape);
      source = source_of(refitted);
      fits = refitted.sizes() == shape;
    }
    if (fits) {
      assign(entry.tensor, std::move(source));
    } else if (is_head) {
      fresh.push_back(entry);
    } else {
      throw Error(ExitCode::bad_data, place, ": ", entry.name, " has shape ", shape_text(view.shape),
                  ", but this model needs ", shape_text(shape), "; keep the sizes that it was trained with");
    }
  }
  if (!missing.empty()) {
    throw Error(ExitCode::bad_data, place, ": its weights lack ", few_of(names_of(missing)),
                "; name weights of this architecture");
  }
  report_leftovers(weights, used, rules, place);
  refuse_unused_of_adapter(used_of_adapter, rules, place);
  note_dtype(used, assets);
  assets[BaseWeights::asset] = base.to_json();
  log::info("loaded the weights of ", place, fresh.empty() ? "" : cat("; new are ", few_of(names_of(fresh))));
  return fresh;
}

void recall_source(const Assets& stored, Assets& assets) {
  for (const char* name : {source_dtype_asset, BaseWeights::asset, SourceAdapter::asset}) {
    if (const auto found = stored.find(name); found != stored.end()) assets.insert(*found);
  }
}

std::optional<TiedNames> find_untied(Repository& repository, const std::vector<TiedNames>& pairs,
                                     const std::string& base_prefix, const Weights& of_adapter) {
  const Weights weights = read_pretrained_weights(repository);
  const auto find = [&](const std::string& name) {
    const NamedView* replacement = stored_for({.name = name}, of_adapter, base_prefix);
    return replacement != nullptr ? replacement : stored_for({.name = name}, weights, base_prefix);
  };
  for (const TiedNames& pair : pairs) {
    const NamedView* source = find(pair.source);
    const NamedView* copy = find(pair.copy);
    if (source == nullptr || copy == nullptr) continue;
    if (stored_tensor(source->second).bytes != stored_tensor(copy->second).bytes) return pair;
  }
  return std::nullopt;
}

void keep_tied_copy(Repository& repository, const TiedNames& pair, const std::string& base_prefix,
                    Weights& of_adapter) {
  if (!of_adapter.contains(pair.source) || of_adapter.contains(pair.copy)) return;
  const Weights weights = read_pretrained_weights(repository);
  if (stored_for({.name = pair.copy}, weights, base_prefix) != nullptr) return;
  if (const NamedView* tied = stored_for({.name = pair.source}, weights, base_prefix)) {
    of_adapter[pair.copy] = tied->second;
  }
}

}  // namespace trainctl
