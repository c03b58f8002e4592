#pragma once

#include <set>

#include "config/node.h"
#include "core/data_info.h"
#include "core/model_needs.h"
#include "nn/exported/exported_network.h"
#include "nn/exported/exported_settings.h"

namespace trainctl {

/// What each input gets from this data. Throws BadKey if one would get nothing, or an array would be left over.
std::vector<InputRole> input_roles(const ExportedModel& model, const DataInfo& data);

/// The inputs as the data is told of them.
std::vector<WantedInput> wanted_inputs(const ExportedModel& model);

/// Gives inputs the names that a recipe maps them to. Throws BadKey for one that the model does not have.
void rename_inputs(ExportedModel& model, const Node& names);

/// The target that an input of that role gets.
const TargetInfo& target_for(const ExportedModel& model, std::size_t input, const DataInfo& data);

/// Whether the model asks for the targets, going by its file alone.
bool asks_for_targets(const ExportedModel& model);

/// The id with which the network pads texts itself. Nothing if it takes them as the data pads them.
std::optional<std::int64_t> padding_id_for(const ExportedModel& model, const DataInfo& data);

/// Throws BadKey if the model would get other ids than it knows, attend to padding, or shift the next tokens again.
void require_sound_text(const ExportedModel& model, const std::vector<InputRole>& roles, const DataInfo& data,
                        const ExportedSettings& settings);

/// Sets a graph's inputs against the data's, and learns the lengths that it leaves open.
class Signature {
 public:
  using Shape = std::vector<std::int64_t>;

  /// `file` is for errors.
  Signature(const ExportedModel& model, const ExportedGraph& graph, const std::vector<InputRole>& roles,
            const DataInfo& data, std::string file);

  /// Of one sample of an output. Nothing if its first dimension is not the batch, or a length cannot be told.
  std::optional<Shape> sample_shape(const std::string& edge) const;

  std::vector<ExportedNetwork::Input> inputs;

 private:
  ExportedNetwork::Input match(const std::string& edge, const TensorInput& given, InputRole role);

  const ExportedGraph& graph_;
  std::string file_;
  std::set<std::string> batch_lengths_;
  std::map<std::string, std::int64_t> lengths_;
};

}  // namespace trainctl
