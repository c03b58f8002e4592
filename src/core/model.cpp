#include "core/model.h"

#include <unordered_map>

#include "base/text.h"
#include "config/node.h"
#include "core/autocast.h"
#include "core/counters.h"
#include "core/device.h"

namespace trainctl {
namespace {

void collect(const Child& parent, std::vector<Child>& layers, bool only_owners) {
  layers.push_back(parent);
  if (only_owners && parent.layer->names_all_tensors()) return;
  for (const Child& child : parent.layer->children()) {
    collect({dotted(parent.name, child.name), child.layer}, layers, only_owners);
  }
}

Tensor blended_loss(const Model& model, const Tensors& outputs, const Batch& batch) {
  const Autocast precision(model.device.type(), model.lower_type);
  if (batch.blend.empty()) return widened(model.objective->summed_loss(outputs, batch));
  Tensor sum;
  Batch plain = batch;
  for (const TargetPart& part : batch.blend) {
    plain.targets = part.targets;
    plain.smoothing = part.smoothing;
    const Tensor loss = widened(model.objective->summed_loss(outputs, plain));
    const NoAutocast exact;
    sum = sum.defined() ? sum.add(loss.mul(part.share)) : loss.mul(part.share);
  }
  return sum;
}

/// What the loss of an ensemble takes: all but the first output, and the targets, once for each member.
std::pair<Tensors, Batch> repeated_for_members(const Model& model, Tensors outputs, Batch batch) {
  const auto repeated = [&](const Tensor& rows) {
    std::vector<std::int64_t> shape = rows.sizes().vec();
    shape.insert(shape.begin(), model.ensemble_size);
    return rows.expand(shape).flatten(0, 1);
  };
  batch.inputs = {outputs[0].new_empty({batch.size(), 0})};
  batch.transform(repeated);
  std::transform(outputs.begin() + 1, outputs.end(), outputs.begin() + 1, repeated);
  return {std::move(outputs), std::move(batch)};
}

bool has_members(const Model& model, const Tensors& outputs, const Batch& batch) {
  return model.ensemble_size > 1 && outputs[0].size(0) > batch.size();
}

Tensors outputs_of(const Model& model, const Batch& batch, const Context& context) {
  Tensors outputs = model.objective ? model.objective->run_model(model, batch, context)
                                    : model.run(*model.root, batch.inputs, context);
  for (Tensor& output : outputs) output = widened(output);
  return outputs;
}

/// A sample for each token that has a target, in the order of the logits' rows. There is always at least one.
Batch token_rows(const Batch& batch) {
  Tensor places = batch.targets.flatten().ne(ignored_target).nonzero().flatten();
  if (places.numel() == 0) places = places.new_zeros({1});
  Batch rows{.inputs = {batch.targets}, .targets = batch.targets, .blend = batch.blend, .smoothing = batch.smoothing};
  rows.transform([&](const Tensor& targets) { return targets.flatten().index_select(0, places).unsqueeze(1); });
  return rows;
}

}  // namespace

std::vector<Child> all_layers(Layer& root) {
  std::vector<Child> layers;
  collect({"", &root}, layers, false);
  return layers;
}

bool StoreEntry::is_named_by(const std::string& pattern) const {
  return matches_name(pattern, name) ||
         std::ranges::any_of(aliases, [&](const std::string& alias) { return matches_name(pattern, alias); });
}

TensorStore gather_tensors(Layer& root) {
  TensorStore store;
  std::unordered_map<const void*, std::size_t> positions;
  std::vector<Child> owners;
  collect({"", &root}, owners, true);
  for (const auto& [path, layer] : owners) {
    for (const auto& [name, tensor, in_state_dict] : layer->tensors()) {
      if (!tensor.defined()) continue;
      const auto [known, is_new] = positions.try_emplace(tensor.unsafeGetTensorImpl(), store.size());
      if (is_new) {
        store.push_back({dotted(path, name), tensor, {}, in_state_dict, tensor.requires_grad(), tensor.sizes().vec()});
      } else {
        store[known->second].aliases.push_back(dotted(path, name));
      }
    }
  }
  return store;
}

std::vector<Tensor> tensors_of(const TensorStore& store) {
  std::vector<Tensor> tensors(store.size());
  std::ranges::transform(store, tensors.begin(), &StoreEntry::tensor);
  return tensors;
}

std::int64_t count_parameters(const TensorStore& store) {
  std::int64_t count = 0;
  for (const StoreEntry& entry : store) count += entry.tensor.requires_grad() ? entry.numel() : 0;
  return count;
}

Context Model::context_for_loss(const Batch& batch, Mode mode, RandomKey key) const {
  Context context = context_for(batch, mode, key);
  if (defers_logits()) context.skipped = language_head;
  return context;
}

Tensors Model::forward_for_loss(const Batch& batch, Mode mode, RandomKey key) const {
  return outputs_of(*this, batch, context_for_loss(batch, mode, key));
}

Tensors Model::forward(const Batch& batch, Mode mode, RandomKey key) const {
  return outputs_of(*this, batch, context_for(batch, mode, key));
}

Tensor Model::summed_loss(const Tensors& outputs, const Batch& batch, RandomKey key) const {
  if (has_members(*this, outputs, batch)) {
    const auto [all_outputs, all_targets] = repeated_for_members(*this, outputs, batch);
    return blended_loss(*this, all_outputs, all_targets).div(ensemble_size);
  }
  if (!defers_logits()) return blended_loss(*this, outputs, batch);
  // Further outputs have a row for each token too.
  const auto loss = [this, rows = token_rows(batch), further = Tensors(outputs.begin() + 1, outputs.end())](
                        const Tensor& logits, std::int64_t first) {
    const std::int64_t end = first + logits.size(0);
    Tensors chunk = {logits};
    for (const Tensor& output : further) chunk.push_back(output.slice(0, first, end));
    return blended_loss(*this, chunk, rows.slice(first, end));
  };
  return reduce_logits(outputs[0], context_for(batch, Mode::train, key), {.reduce = loss, .is_sum = true});
}

Tensors Model::scalars(const Tensors& outputs, const Batch& batch) const {
  if (!has_members(*this, outputs, batch)) return objective->scalars(outputs, batch);
  const auto [all_outputs, all_targets] = repeated_for_members(*this, outputs, batch);
  return objective->scalars(all_outputs, all_targets);
}

void Model::score(const Tensors& outputs, const Batch& batch, const std::function<void(const Scored&)>& metrics) const {
  if (!defers_logits()) {
    metrics(objective->score(outputs, batch));
    return;
  }
  const Batch rows = token_rows(batch);
  const auto show = [&](const Tensor& logits, std::int64_t first) {
    const NoAutocast exact;
    metrics(objective->score({logits}, rows.slice(first, first + logits.size(0))));
    return Tensor();
  };
  reduce_logits(outputs[0], context_for(batch, Mode::eval), {.reduce = show});
}

Tensor Model::reduce_logits(const Tensor& rows, Context context, const LogitReducer& reducer) const {
  context.skipped = nullptr;
  context.reducer = &reducer;
  return run(*language_head, {rows}, context)[0];
}

Tensors Model::run(Layer& part, Tensors inputs, const Context& context) const {
  for (Tensor& input : inputs) {
    if (input.is_floating_point() && input.dim() > 0) input = moved_to(input, device);
  }
  const Autocast precision(device.type(), lower_type);
  Tensors outputs = part.forward(inputs, context);
  finish_increments(context);
  return outputs;
}

}  // namespace trainctl
