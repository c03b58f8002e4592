#include "nn/exported/exported_inputs.h"

#include <charconv>
#include <ranges>

#include "base/error.h"
#include "core/dtype.h"
#include "io/tabular/name_index.h"
#include "nn/exported/graph_flow.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

std::optional<std::int64_t> fixed_length(const std::string& text) {
  std::int64_t length = 0;
  return std::from_chars(text.data(), text.data() + text.size(), length).ec == std::errc() ? std::optional(length)
                                                                                           : std::nullopt;
}

std::string sample_text(const GraphTensor& tensor) {
  std::vector<std::string> lengths;
  for (const std::string& length : std::span(tensor.shape).subspan(1)) {
    lengths.push_back(fixed_length(length) ? length : "any");
  }
  return cat('[', join(lengths, ", "), ']');
}

std::vector<TensorInput> arrays_of(const DataInfo& data) {
  std::vector<TensorInput> arrays = data.inputs;
  if (arrays.empty()) arrays.emplace_back("input", data.input_shape);
  return arrays;
}

/// A file without a record has only the names of forward's parameters to go by.
std::vector<RecordedInput> declared_inputs(const ExportedModel& model) {
  if (model.record) return model.record->inputs;
  static const std::map<std::string, InputRole> usual = {{"targets", InputRole::targets},
                                                         {"target", InputRole::targets},
                                                         {"labels", InputRole::targets},
                                                         {"label", InputRole::targets},
                                                         {"y", InputRole::targets},
                                                         {"attention_mask", InputRole::attention_mask},
                                                         {"token_type_ids", InputRole::token_type_ids}};
  std::vector<RecordedInput> inputs = {{.name = model.train.inputs[0]}};
  for (const std::string& name : std::span(model.train.inputs).subspan(1)) {
    inputs.push_back({.role = usual.contains(name) ? usual.at(name) : InputRole::data, .name = name});
  }
  return inputs;
}

/// The named target that has this name.
std::optional<std::size_t> part_named(const std::string& name, const DataInfo& data) {
  return data.target.is_named() ? NameIndex(data.target.columns).find(name) : std::nullopt;
}

/// An input with the name of a target gets that, unless it is the only one that could take the data.
std::vector<RecordedInput> inputs_for(const ExportedModel& model, const DataInfo& data) {
  std::vector<RecordedInput> inputs = declared_inputs(model);
  for (RecordedInput& input : inputs) {
    const bool is_only =
        input.role == InputRole::data && std::ranges::count(inputs, input.role, &RecordedInput::role) == 1;
    if (!is_only && part_named(input.name, data)) input.role = InputRole::targets;
    const auto is_its_own = [&](const TensorInput& given) { return folded(given.name) == folded(input.name); };
    if (data.target.is_named() && std::ranges::any_of(data.inputs, is_its_own)) input.role = InputRole::data;
  }
  return inputs;
}

/// Throws unless each input for targets has one to itself.
void require_own_targets(const ExportedModel& model, const std::vector<InputRole>& roles, const DataInfo& data) {
  const std::vector<RecordedInput> declared = declared_inputs(model);
  const bool is_only = std::ranges::count(roles, InputRole::targets) == 1 && data.target.each().size() == 1;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    if (roles[i] != InputRole::targets || is_only || part_named(declared[i].name, data)) continue;
    if (!data.target.is_named()) {
      throw BadKey("", "several of its inputs would get the targets; name the data's targets after them, and set ",
                   "objective: own_loss. Or export it with --role ", declared[i].name, "=data");
    }
    throw BadKey("", "its input ", declared[i].name, " is none of the data's targets; in `inputs`, give it one of ",
                 few_of(data.target.columns, 50));
  }
}

[[noreturn]] void refuse_unfed_input(const std::vector<std::string>& names, std::size_t input, const DataInfo& data) {
  std::string remedy = "name an array for each input in the `inputs` of `tensors`";
  if (data.kind == DataKind::images) remedy = "for a second view of each image, set the data's views: 2";
  if (!data.columns.empty()) {
    remedy = cat("under objective: own_loss, the model's `inputs` can give it one of the columns ",
                 few_of(data.columns, 50));
  }
  throw BadKey("", "takes ", join(names, ", "), ", but the data has nothing for ", names[input], "; ", remedy,
               ". If it is to get the targets or a text's mask, export the model with --role ", names[input],
               "=targets or --role ", names[input], "=attention_mask");
}

/// Arrays go to inputs in order, so one that has the name of another input is in the wrong place.
void require_same_order(const std::vector<std::string>& inputs, const std::vector<InputRole>& roles,
                        const std::vector<TensorInput>& arrays) {
  auto array = arrays.begin();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (roles[i] != InputRole::data) continue;
    const std::string& name = array++->name;
    if (name != inputs[i] && std::ranges::count(inputs, name) > 0) {
      throw BadKey("", "its input ", inputs[i], " would get the array ", name,
                   "; write the data's `inputs` in the order of ", join(inputs, ", "));
    }
  }
}

/// Whether it has attention, and none of that is under a mask that it makes of the ids.
bool attends_to_all_ids(const ExportedGraph& graph) {
  const GraphFlow flow(graph);
  const GraphNode* const last = flow.origin(graph.outputs[0]);
  bool attends = false;
  for (const GraphNode& node : graph.nodes) {
    if (&node == last || !calls_one_of(node, {"scaled_dot_product_attention", "softmax", "_softmax"})) continue;
    const GraphValue& mask = node.argument("attn_mask");
    if (mask.kind == GraphValue::Kind::edge && flow.value_sources(mask.text).contains(graph.inputs[0])) return false;
    attends = true;
  }
  return attends;
}

std::int64_t padding_of(const DataInfo& data) {
  return data.text.tokenizer ? data.text.tokenizer->special().padding.value_or(0) : 0;
}

/// A model tells tokens from padding with `ids != pad_token_id`.
void require_known_padding(const ExportedModel& model, const DataInfo& data) {
  const std::int64_t padding = padding_id_for(model, data).value_or(padding_of(data));
  const GraphFlow flow(model.eval);
  std::set<std::int64_t> sought;
  for (const GraphNode& node : model.eval.nodes) {
    const GraphValue& id = node.argument("other");
    if (calls_one_of(node, {"ne"}) && id.kind == GraphValue::Kind::integer && flow.origin_of_operand(node) == nullptr &&
        flow.value_sources(node.argument("self").text).contains(model.eval.inputs[0])) {
      sought.insert(id.integer);
    }
  }
  if (sought.empty() || sought.contains(padding)) return;
  throw BadKey("", "takes the id ", *sought.begin(), " for padding, but the texts are padded with ", padding,
               "; make that the tokenizer's pad token, or for a model from transformers, ", export_remedy,
               ". If the id means something else, set accept: unmasked_padding");
}

/// As `labels[:, 1:]` does.
bool drops_first_target(const ExportedGraph& graph, const std::string& targets) {
  const GraphFlow flow(graph);
  return std::ranges::any_of(graph.nodes, [&](const GraphNode& node) {
    const bool shifts =
        calls_one_of(node, {"roll"}) || (calls_one_of(node, {"slice"}) && node.argument("start").integer == 1);
    return shifts && flow.value_sources(node.argument("self").text).contains(targets);
  });
}

}  // namespace

std::vector<InputRole> input_roles(const ExportedModel& model, const DataInfo& data) {
  const std::vector<std::string>& names = model.train.inputs;
  const std::vector<TensorInput> arrays = arrays_of(data);
  if (arrays.size() > names.size()) {
    throw BadKey("", "takes ", join(names, ", "), ", but the data has ", counted(std::ssize(arrays), "input"),
                 "; name fewer in the data's `inputs`");
  }
  std::vector<InputRole> roles(names.size(), InputRole::data);
  if (model.version == 1) {
    if (names.size() > arrays.size()) roles.back() = InputRole::targets;
    return roles;
  }

  const std::vector<RecordedInput> declared = inputs_for(model, data);
  std::size_t arrays_left = arrays.size();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const InputRole role = declared[i].role;
    const bool is_of_text = role == InputRole::attention_mask || role == InputRole::token_type_ids;
    const bool must_take_array = arrays_left == names.size() - i;
    const bool is_given = role == InputRole::targets || (is_of_text && data.kind == DataKind::text);
    if ((!must_take_array && is_given) || (arrays_left == 0 && declared[i].is_optional)) {
      roles[i] = role;
    } else if (arrays_left > 0) {
      --arrays_left;
    } else {
      refuse_unfed_input(names, i, data);
    }
  }
  std::vector<std::string> given_names(declared.size());
  std::ranges::transform(declared, given_names.begin(), &RecordedInput::name);
  if (data.kind != DataKind::text && !data.inputs.empty()) require_same_order(given_names, roles, arrays);
  require_own_targets(model, roles, data);
  return roles;
}

std::vector<WantedInput> wanted_inputs(const ExportedModel& model) {
  std::vector<WantedInput> wanted;
  for (const RecordedInput& input : declared_inputs(model)) {
    const GraphTensor& tensor = model.train.tensors.at(model.train.inputs[wanted.size()]);
    const auto is_one = [](const std::string& length) { return length == "1"; };
    wanted.push_back({.name = input.name,
                      .is_target = input.role == InputRole::targets,
                      .is_optional = input.is_optional,
                      .is_integer = !tensor.is_float(),
                      .is_one_value = std::ranges::all_of(std::views::drop(tensor.shape, 1), is_one)});
  }
  return wanted;
}

void rename_inputs(ExportedModel& model, const Node& names) {
  if (names.children.empty()) return;
  if (!model.record) throw BadKey("inputs", "the file does not name its inputs; ", export_remedy);
  std::vector<std::string> own(model.record->inputs.size());
  std::ranges::transform(model.record->inputs, own.begin(), &RecordedInput::name);
  for (const Node& entry : names.children) {
    const auto found = std::ranges::find(own, entry.key);
    if (found == own.end()) {
      throw BadKey("inputs", "the model has no input ", entry.key, "; choose from ", join(own, ", "));
    }
    model.record->inputs[static_cast<std::size_t>(found - own.begin())].name = entry.text;
  }
}

const TargetInfo& target_for(const ExportedModel& model, std::size_t input, const DataInfo& data) {
  if (data.target.each().empty()) throw BadKey("", "takes targets, and the data has none; use labelled data");
  return data.target.each()[part_named(declared_inputs(model).at(input).name, data).value_or(0)];
}

bool asks_for_targets(const ExportedModel& model) {
  return std::ranges::count(declared_inputs(model), InputRole::targets, &RecordedInput::role) > 0;
}

std::optional<std::int64_t> padding_id_for(const ExportedModel& model, const DataInfo& data) {
  if (!model.record || data.kind != DataKind::text || data.target.kind == TargetKind::next_tokens) return std::nullopt;
  if (!data.target.has_tokens()) return model.record->padding_id;
  return model.record->padding_id.value_or(padding_of(data));
}

void require_sound_text(const ExportedModel& model, const std::vector<InputRole>& roles, const DataInfo& data,
                        const ExportedSettings& settings) {
  if (data.kind != DataKind::text) return;
  if (model.uses_transformers && !model.record && data.text.tokenizer_name == "bytes") {
    throw BadKey("path", "does not say which tokenizer the model goes with; name it in the data's `tokenizer`, or ",
                 export_remedy);
  }
  if (data.target.kind != TargetKind::next_tokens) {
    if (settings.accepts(Hazard::unmasked_padding)) return;
    require_known_padding(model, data);
    const bool takes_mask = std::ranges::count(roles, InputRole::attention_mask) > 0;
    if (takes_mask || !attends_to_all_ids(model.eval)) return;
    throw BadKey("",
                 "takes no attention mask, so it would attend to the padding of each text; export it with an "
                 "input named attention_mask, or if it masks the padding itself, set accept: unmasked_padding");
  }
  for (std::size_t i = 0; i < roles.size() && !settings.accepts(Hazard::shifted_targets); ++i) {
    if (roles[i] != InputRole::targets || !drops_first_target(model.train, model.train.inputs[i])) continue;
    throw BadKey("", "shifts ", model.train.inputs[i],
                 " by a position, but the targets of text are the next tokens already; export it without that input, "
                 "or if it is to look further ahead, set accept: shifted_targets");
  }
}

Signature::Signature(const ExportedModel& model, const ExportedGraph& graph, const std::vector<InputRole>& roles,
                     const DataInfo& data, std::string file)
    : graph_(graph), file_(std::move(file)) {
  const std::vector<TensorInput> arrays = arrays_of(data);
  std::size_t next = 0;
  for (std::size_t i = 0; i < roles.size(); ++i) {
    TensorInput given{graph.inputs[i], arrays[0].shape, true};
    std::string side_name;
    if (roles[i] == InputRole::targets) {
      const TargetInfo& target = target_for(model, i, data);
      const bool holds_integers = target.has_classes() || target.notation.contains("holds_integers");
      given = {data.target.is_named() ? target.column() : "targets", target.shape, holds_integers};
      if (data.target.is_named()) side_name = target.side_name();
    }
    if (roles[i] == InputRole::data) {
      if (next == arrays.size()) {
        throw BadKey("", "takes ", join(graph.inputs, ", "),
                     ", but the data has fewer inputs; use the data that it was trained on");
      }
      given = arrays[next++];
    }
    inputs.emplace_back(match(graph.inputs[i], given, roles[i])).side_name = side_name;
  }
}

std::optional<Signature::Shape> Signature::sample_shape(const std::string& edge) const {
  const std::vector<std::string>& written = graph_.tensors.at(edge).shape;
  if (written.empty() || !batch_lengths_.contains(written[0])) return std::nullopt;
  Shape shape;
  for (const std::string& length : std::span(written).subspan(1)) {
    if (!fixed_length(length) && !lengths_.contains(length)) return std::nullopt;
    shape.push_back(lengths_.contains(length) ? lengths_.at(length) : *fixed_length(length));
  }
  return shape;
}

ExportedNetwork::Input Signature::match(const std::string& edge, const TensorInput& given, InputRole role) {
  const GraphTensor& wanted = graph_.tensors.at(edge);
  if (wanted.shape.empty() || fixed_length(wanted.shape[0])) {
    throw Error(ExitCode::bad_data, file_, ": its input ", edge, " has ",
                wanted.shape.empty() ? "no batch dimension" : "the fixed batch size " + wanted.shape[0],
                ", but batches differ in size; export with a dynamic first dimension, or ", export_remedy);
  }
  batch_lengths_.insert(wanted.shape[0]);
  Shape shape = given.shape;
  if (c10::multiply_integers(shape) == 1) shape.assign(wanted.shape.size() - 1, 1);
  bool fits = wanted.shape.size() == shape.size() + 1;
  for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const std::string& length = wanted.shape[axis + 1];
    fits = (fixed_length(length) ? *fixed_length(length) : lengths_.try_emplace(length, shape[axis]).first->second) ==
           shape[axis];
  }
  if (!fits) {
    throw BadKey("", "its input ", edge, " takes samples of shape ", sample_text(wanted), ", but the data gives it ",
                 given.name, " of shape ", shape_text(given.shape), "; export it for that shape, or change the data",
                 given.shape.size() == 3 ? ", as crop_size does for images" : "");
  }
  const auto type = scalar_type_named(wanted.dtype);
  if (!type || (!given.is_integer && !c10::isFloatingType(*type))) {
    throw BadKey("", "its input ", edge, " takes ", type ? "integers" : "an unsupported type",
                 ", but the data gives it ", given.name, " as floats; export it for float32, or change the data");
  }
  return {role, *type, shape};
}

}  // namespace trainctl
