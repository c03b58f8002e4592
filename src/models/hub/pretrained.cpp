#include "models/hub/pretrained.h"

#include <ATen/ops/empty.h>

#include <set>

#include "base/log.h"
#include "core/dtype.h"
#include "remote/weight_files.h"

namespace trainctl {
namespace {

const ArrayView* stored_for(const StoreEntry& entry, const Weights& weights, const std::string& base_prefix) {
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
      if (found != weights.end()) return &found->second;
    }
  }
  return nullptr;
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_name(pattern, name); });
}

/// Bytes are copied, because a file's tensors need not be aligned.
Tensor tensor_of(const ArrayView& view, const StoreEntry& entry, const std::string& place) {
  const auto type = scalar_type_named(view.dtype);
  if (!type || c10::isFloatingType(*type) != entry.tensor.is_floating_point()) {
    throw Error(ExitCode::bad_data, place, ": ", entry.name, " has the type ", view.dtype,
                "; use weights that are not quantised");
  }
  Tensor tensor = at::empty(view.shape, *type);
  view.bytes.copy(static_cast<char*>(tensor.data_ptr()), tensor.nbytes());
  return tensor;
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

}  // namespace

TensorStore load_pretrained(Repository& repository, const TensorStore& model, const PretrainedRules& rules,
                            Assets& assets) {
  const Weights weights = read_pretrained_weights(repository);
  const std::string& place = repository.name();
  TensorStore fresh;
  TensorStore missing;
  std::set<const ArrayView*> used;
  for (const StoreEntry& entry : model) {
    const bool is_head = matches_any(rules.heads, entry.name);
    const ArrayView* view =
        matches_any(rules.replaced, entry.name) ? nullptr : stored_for(entry, weights, rules.base_prefix);
    if (view == nullptr) {
      if (!entry.name.ends_with("num_batches_tracked")) (is_head ? fresh : missing).push_back(entry);
      continue;
    }
    used.insert(view);
    const at::IntArrayRef shape = entry.tensor.sizes();
    Tensor stored = tensor_of(*view, entry, place);
    if (stored.sizes() != shape && rules.refit) {
      stored = rules.refit(entry.name, stored.to(entry.tensor.scalar_type()), shape);
    }
    if (stored.sizes() == shape) {
      entry.tensor.tensor_data().copy_(stored);
    } else if (is_head) {
      fresh.push_back(entry);
    } else {
      throw Error(ExitCode::bad_data, place, ": ", entry.name, " has shape ", shape_text(view->shape),
                  ", but this model needs ", shape_text(shape), "; keep the sizes that it was trained with");
    }
  }
  if (!missing.empty()) {
    throw Error(ExitCode::bad_data, place, ": its weights lack ", few_of(names_of(missing)),
                "; name weights of this architecture");
  }
  report_leftovers(weights, used, rules, place);
  note_dtype(used, assets);
  log::info("loaded the weights of ", place, fresh.empty() ? "" : cat("; new are ", few_of(names_of(fresh))));
  return fresh;
}

void recall_source(const Assets& stored, Assets& assets) {
  if (const auto found = stored.find(source_dtype_asset); found != stored.end()) assets.insert(*found);
}

std::optional<TiedNames> find_untied(Repository& repository, const std::vector<TiedNames>& pairs,
                                     const std::string& base_prefix) {
  const Weights weights = read_pretrained_weights(repository);
  for (const TiedNames& pair : pairs) {
    const ArrayView* source = stored_for({.name = pair.source}, weights, base_prefix);
    const ArrayView* copy = stored_for({.name = pair.copy}, weights, base_prefix);
    if (source != nullptr && copy != nullptr && source->bytes != copy->bytes) return pair;
  }
  return std::nullopt;
}

}  // namespace trainctl
