#include "models/exported.h"

#include <charconv>
#include <ranges>
#include <set>

#include "base/log.h"
#include "base/machine.h"
#include "base/mapped_file.h"
#include "core/dtype.h"
#include "core/model.h"
#include "nn/exported_network.h"
#include "nn/own_loss.h"

namespace trainctl {

namespace {

using Shape = std::vector<std::int64_t>;

constexpr const char* asset_name = "exported.json";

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

/// Sets a graph's inputs against the data's, and learns the lengths that it leaves open.
class Signature {
 public:
  Signature(const ExportedGraph& graph, const DataInfo& data, const std::string& file) : graph_(graph), file_(file) {
    std::vector<TensorInput> given = data.inputs;
    if (given.empty()) given.emplace_back("input", data.input_shape);
    if (graph.inputs.size() == given.size() + 1) given.push_back({"targets", data.target_shape, data.has_classes()});
    if (graph.inputs.size() != given.size()) {
      throw BadKey("", "takes ", join(graph.inputs, ", "), ", but the data has ", counted(std::ssize(given), "input"),
                   "; give it one array for each with `tensors`. One more input at the end gets the targets");
    }
    for (std::size_t i = 0; i < given.size(); ++i) inputs.push_back(match(graph.inputs[i], given[i]));
  }

  /// Of one sample of an output. Nothing if its first dimension is not the batch, or a length cannot be told.
  std::optional<Shape> sample_shape(const std::string& edge) const {
    const std::vector<std::string>& written = graph_.tensors.at(edge).shape;
    if (written.empty() || !batch_lengths_.contains(written[0])) return std::nullopt;
    Shape shape;
    for (const std::string& length : std::span(written).subspan(1)) {
      if (!fixed_length(length) && !lengths_.contains(length)) return std::nullopt;
      shape.push_back(lengths_.contains(length) ? lengths_.at(length) : *fixed_length(length));
    }
    return shape;
  }

  std::vector<ExportedNetwork::Input> inputs;

 private:
  ExportedNetwork::Input match(const std::string& edge, const TensorInput& given) {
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
                   given.name, " of shape ", shape_text(given.shape), "; export it for that shape, or change the data");
    }
    const auto type = scalar_type_named(wanted.dtype);
    if (!type || (!given.is_integer && !c10::isFloatingType(*type))) {
      throw BadKey("", "its input ", edge, " takes ", type ? "integers" : "an unsupported type",
                   ", but the data gives it ", given.name, " as floats; export it for float32, or change the data");
    }
    return {*type, shape};
  }

  const ExportedGraph& graph_;
  const std::string& file_;
  std::set<std::string> batch_lengths_;
  std::map<std::string, std::int64_t> lengths_;
};

/// A checkpoint's graph only lists its tensors, so their sizes are not bounded by the file's.
void require_room(const ExportedModel& model) {
  double total = 0;
  for (const ExportedTensor& tensor : model.tensors) {
    auto bytes = static_cast<double>(element_size(tensor.stored.dtype));
    for (const std::int64_t length : tensor.stored.shape) bytes *= static_cast<double>(length);
    total += tensor.same_as.empty() ? bytes : 0;
  }
  require_memory(total, "the exported model", "make the model smaller");
}

/// Leaves the outputs that are used: the first that has dimensions, and then the first single float, which is a loss.
/// Returns whether there is a loss.
bool order_outputs(ExportedGraph& graph, bool wants_loss) {
  const auto is_single = [&](const std::string& edge) { return graph.tensors.at(edge).shape.empty(); };
  const auto scores = std::ranges::find_if_not(graph.outputs, is_single);
  const auto loss = std::ranges::find_if(graph.outputs, [&](const std::string& edge) {
    return is_single(edge) && graph.tensors.at(edge).dtype.starts_with('F');
  });
  const bool has_loss = wants_loss && loss != graph.outputs.end();
  std::vector<std::string> used;
  if (scores != graph.outputs.end()) used.push_back(*scores);
  if (has_loss) used.push_back(*loss);
  if (used.empty()) throw BadKey("", "returns neither scores nor a loss; make forward return one of them");
  graph.outputs = used;
  return has_loss;
}

bool ends_in_probabilities(const ExportedGraph& graph) {
  std::string edge = graph.outputs[0];
  for (const GraphNode& node : std::views::reverse(graph.nodes)) {
    if (node.results.empty() || node.results[0].text != edge || node.arguments.empty()) continue;
    const auto is_among = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::any_of(
          names, [&](std::string_view name) { return node.target.starts_with(cat("torch.ops.aten.", name, '.')); });
    };
    if (!is_among({"squeeze", "view", "reshape", "flatten"})) return is_among({"sigmoid", "softmax"});
    edge = node.arguments[0].second.text;
  }
  return false;
}

}  // namespace

Model Exported::build(const DataInfo& data, RandomKey /*key*/, const ModelSources& sources) const {
  const std::string file = sources.stored != nullptr ? "the checkpoint's graph" : path.native();
  if (sources.stored != nullptr && !sources.stored->contains(asset_name)) {
    throw Error(ExitCode::bad_data, file, ": is missing; use another checkpoint");
  }
  ExportedModel model = sources.stored != nullptr ? parse_exported_model(sources.stored->at(asset_name), file)
                                                  : read_pt2(MappedFile(path).bytes(), file);

  require_room(model);
  const Signature signature(model.train, data, file);
  const Signature in_evaluation(model.eval, data, file);
  const bool has_own_loss = order_outputs(model.train, loss.is_default());
  const std::optional<Shape> output = signature.sample_shape(model.train.outputs[0]);
  if (order_outputs(model.eval, loss.is_default()) != has_own_loss ||
      model.train.inputs.size() != model.eval.inputs.size() ||
      in_evaluation.sample_shape(model.eval.outputs[0]) != output) {
    throw BadKey(
        "",
        "takes or returns other things in evaluation mode than in training mode; make forward return the same in both");
  }
  if (!has_own_loss && (!output || !model.train.tensors.at(model.train.outputs[0]).dtype.starts_with('F'))) {
    throw BadKey("",
                 "its first output is not floats with a row for each sample; make forward return such scores first, or "
                 "its own loss");
  }
  std::unique_ptr<Objective> objective;
  try {
    if (output) objective = loss.objective(data, *output, sources.training_data);
  } catch (const BadKey&) {
    // A model with its own loss may predict anything.
    if (!has_own_loss) throw;
  }
  const bool sees_targets = model.train.inputs.size() > std::max<std::size_t>(data.inputs.size(), 1);
  if (has_own_loss && objective && !sees_targets && sources.training_data != nullptr) {
    log::warning(
        "the model's single float is taken for its loss, though it does not get the targets; to train on those, set "
        "model.loss");
  }
  const bool takes_logits = data.has_classes() || loss.loss == Loss::binary_cross_entropy;
  if (!has_own_loss && takes_logits && sources.training_data != nullptr && ends_in_probabilities(model.train)) {
    log::warning(
        "the model ends in a sigmoid or a softmax, and the loss and the predictions apply another; return the scores "
        "before it");
  }
  if (has_own_loss) objective = std::make_unique<OwnLoss>(std::move(objective));
  try {
    return {std::make_unique<ExportedNetwork>(model, signature.inputs, output),
            std::move(objective),
            data.num_classes,
            {{asset_name, model.description}}};
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_data, file, ": ", error.what(), "; change the model, and export it again");
  }
}

}  // namespace trainctl
