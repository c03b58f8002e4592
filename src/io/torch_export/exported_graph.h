#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/tensors/safetensors.h"

namespace trainctl {

/// An operator's argument or result.
struct GraphValue {
  enum class Kind : std::uint8_t {
    none,
    edge,
    integer,
    number,
    boolean,
    text,
    scalar_type,
    memory_format,
    layout,
    device,
    list
  };

  Kind kind = Kind::none;
  std::string text;          ///< An edge's name, text, or a type as safetensors names it.
  std::int64_t integer = 0;  ///< Also a boolean, or a memory format as the file numbers it.
  double number = 0;
  std::vector<GraphValue> items;

  /// Adds the edges in it, in order.
  void list_edges(std::vector<std::string>& edges) const;
  /// Nothing unless it is an integer or a number.
  std::optional<double> as_number() const;
};

struct GraphNode {
  std::string name;
  std::string target;  ///< Like `torch.ops.aten.add.Tensor`.
  std::string module;  ///< The path of the module that made the call.
  std::vector<std::pair<std::string, GraphValue>> arguments;
  std::vector<GraphValue> results;
  bool tracks_gradient = true;
  bool is_in_float32 = false;  ///< It is in a region that turns autocast off.

  /// Like `add.Tensor`, or `relu` for a default overload.
  std::string operator_name() const;
  /// Nothing unless it acts differently in the two modes, as dropout and batch norm do.
  std::optional<bool> is_in_training_mode() const;
  /// A value of kind none if there is no such argument.
  const GraphValue& argument(std::string_view key) const;
};

/// The operator and where it is called, for messages.
std::string describe_node(const GraphNode& node);

struct GraphTensor {
  std::string dtype;
  std::vector<std::string> shape;  ///< Numbers, or expressions for the lengths that vary.

  bool is_float() const { return dtype.starts_with('F') || dtype == "BF16"; }
  bool operator==(const GraphTensor&) const = default;
};

/// One graph from `torch.export`, with its subgraphs written out in line.
struct ExportedGraph {
  std::vector<std::string> inputs;
  std::vector<GraphNode> nodes;
  std::vector<std::string> outputs;
  std::map<std::string, std::string> state;  ///< From an edge to the name of the model's tensor that it stands for.
  std::map<std::string, GraphTensor> tensors;
};

struct ExportedTensor {
  std::string name;
  StoredTensor stored;  ///< Without bytes, if it was not read from a .pt2 file.
  bool is_trained = false;
  bool in_state_dict = true;
  std::string same_as;  ///< The earlier tensor that it is tied to.
};

enum class InputRole : std::uint8_t { data, targets, attention_mask, token_type_ids };

struct RecordedInput {
  InputRole role = InputRole::data;
  bool is_optional = false;  ///< The module does without it, as if it were all ones for a mask, or else zeros.
  std::string name;          ///< Of its parameter, or of what the recipe gives that.
};

/// What the export script says of a model beyond its graphs.
struct ExportRecord {
  std::vector<RecordedInput> inputs;
  /// A name for each. Empty if the two graphs return other things, or an older script made the file.
  std::vector<std::string> outputs;
  std::vector<std::string> classes;             ///< Of a trained head, in the order of its outputs.
  std::vector<std::string> in_evaluation_mode;  ///< The submodules that are so in training too.
  std::optional<std::int64_t> padding_id;       ///< By which the model may tell where a text ends.
  bool predicts_masked_tokens = false;
  std::string problem_type;   ///< As in a config of transformers; empty if that has none.
  bool gives_values = false;  ///< Its head is trained on targets in their own units.
};

/// How images were prepared for a model's weights.
struct ExportedImages {
  std::vector<std::int64_t> shape;
  std::vector<double> mean;
  std::vector<double> stddev;
  std::int64_t resize_size = 0;
  std::string interpolation;
  std::string crop_mode;
};

/// What a .pt2 file shows, and a checkpoint does not keep.
struct ExportNotes {
  std::string tokenizer;
  std::vector<std::string> batch_limits;  ///< Of the sizes that the graphs hold for, like "at least 5".
  std::string custom_function;            ///< A call that was traced inside a `torch.autograd.Function`, if one was.
  std::optional<ExportedImages> images;
  std::string why_no_images;  ///< For weights whose images cannot be prepared as they were.
};

struct ExportedModel {
  ExportedGraph train;
  ExportedGraph eval;
  std::vector<ExportedTensor> tensors;
  /// All of it but the tensors' values, as JSON.
  std::string description;

  /// Files from `torch.export.save` and from release 1's script have none.
  std::optional<ExportRecord> record;
  ExportNotes notes;
  bool uses_transformers = false;
  /// Of the description. A run that began under version 1 goes on by that version's rules.
  int version = 1;
};

inline constexpr int description_version = 2;

/// Reads a .pt2 file. `name` is for errors.
ExportedModel read_pt2(std::string_view bytes, const std::string& name);

/// Reads a `description` back.
ExportedModel parse_exported_model(std::string description, const std::string& name);

/// A type's number in PyTorch's export schema, as safetensors names it. Empty for others.
std::string exported_dtype(std::int64_t code);

/// For what needs ordinary layers, of which a graph that depends on its memory's layout has none.
inline constexpr std::string_view in_place_advice =
    ", or if forward changes a shared tensor in place, write h = h + x for h += x";
inline constexpr std::string_view export_remedy =
    "make the file with trainctl's python/export_model.py (python -m trainctl.export_model)";

}  // namespace trainctl
