#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "io/files/json_tree.h"
#include "io/files/zip.h"
#include "io/tensors/strided.h"
#include "io/torch_export/exported_graph.h"

namespace trainctl {

namespace {

using nlohmann::json;

constexpr int schema_version = 8;

/// A stack trace has a frame of `forward` for each module around the call and each call of it by name. One more is that
/// of an autograd function.
bool is_in_autograd_function(const std::string& trace, std::size_t modules) {
  const auto occurrences = [&](std::string_view text) { return split(trace, text).size() - 1; };
  return occurrences(", in forward\n") > modules + occurrences(".forward(");
}

/// "training" or "evaluation", if the graph has an operator that acts differently in the two. Otherwise empty.
std::string mode_shown_by(const ExportedGraph& graph) {
  for (const GraphNode& node : graph.nodes) {
    if (const auto is_training = node.is_in_training_mode()) return *is_training ? "training" : "evaluation";
  }
  return "";
}

class Package {
 public:
  Package(std::string_view bytes, const std::string& name) : name_(name), zip_(bytes, name), copier_(bytes.size()) {}

  ExportedModel read() {
    refuse_other_files();
    const bool has_both = zip_.in_top_folder("models/train.json") && zip_.in_top_folder("models/eval.json");
    json description = {{"train", read_program(has_both ? "train" : sole_program())}};
    description["eval"] = has_both ? read_program("eval") : description["train"];
    description["version"] = description_version;
    description["uses_transformers"] = uses_transformers_;
    if (const auto text = zip_.in_top_folder("extra/trainctl.json")) {
      description["record"] = json::parse(*text);
      json& record = description["record"];
      notes_.tokenizer = record.at("tokenizer");
      record.erase("tokenizer");  // It may be a path on the author's machine.
      note_images(record);
    }
    description["tensors"] = json::array();
    for (const ExportedTensor& tensor : tensors_) {
      description["tensors"].push_back({{"name", tensor.name},
                                        {"dtype", tensor.stored.dtype},
                                        {"shape", tensor.stored.shape},
                                        {"is_trained", tensor.is_trained},
                                        {"in_state_dict", tensor.in_state_dict},
                                        {"same_as", tensor.same_as}});
    }
    ExportedModel model = parse_exported_model(description.dump(), name_);
    model.tensors = std::move(tensors_);
    if (const std::string mode = has_both ? "" : mode_shown_by(model.train); !mode.empty()) {
      fail("holds only the graph of ", mode,
           " mode, but its dropout or batch norm needs one for training and one for evaluation");
    }
    notes_.batch_limits.assign(batch_limits_.begin(), batch_limits_.end());
    model.notes = notes_;
    return model;
  }

 private:
  void note_images(const json& record) {
    notes_.why_no_images = record.value("why_no_pictures", "");
    if (!record.contains("pictures")) return;
    const json& written = record.at("pictures");
    ExportedImages& images = notes_.images.emplace();
    written.at("shape").get_to(images.shape);
    written.at("mean").get_to(images.mean);
    written.at("std").get_to(images.stddev);
    written.at("resize_size").get_to(images.resize_size);
    written.at("interpolation").get_to(images.interpolation);
    written.at("crop_mode").get_to(images.crop_mode);
    if (images.shape.size() != 3 || std::ranges::min(images.shape) < 1) fail("its record of images is damaged");
  }

  /// Keeps of each node's notes only the module's path. The rest is large, and has paths on the author's machine.
  void strip_notes(json& graph) {
    for (json& node : graph.at("nodes")) {
      const json metadata = node.value("metadata", json::object());
      const std::vector<std::string> modules = split(metadata.value("nn_module_stack", ""), ";");
      const std::vector<std::string> innermost = split(modules.back(), ",");  // A key, a path and a class.
      const bool has_module = innermost.size() == 3;
      node.erase("metadata");
      node["module"] = has_module ? innermost[1] : "";
      if (has_module && innermost[2].starts_with("transformers.")) uses_transformers_ = true;
      if (has_module && is_in_autograd_function(metadata.value("stack_trace", ""), modules.size())) {
        notes_.custom_function = describe_node({.target = node.at("target"), .module = innermost[1]});
      }
      for (json& input : node.at("inputs")) {
        if (input.at("arg").contains("as_graph")) strip_notes(input["arg"]["as_graph"].at("graph"));
      }
    }
  }

  void refuse_other_files() const {
    for (const auto& [member, bytes] : zip_.members()) {
      if (member.find("data/aotinductor/") != std::string::npos) {
        fail("is an AOTInductor package, whose compiled code cannot be trained");
      }
      if (member == "serialized_exported_program.json") fail("is in the format of PyTorch 2.7 or earlier");
    }
    if (zip_.in_top_folder("constants.pkl")) fail("is a TorchScript file, not one from torch.export");
    if (zip_.in_top_folder("data.pkl")) fail("is from torch.save, and has weights but no graph");
    if (zip_.in_top_folder("byteorder").value_or("little") != "little") fail("is big-endian");
  }

  std::string sole_program() const {
    std::vector<std::string> names;
    for (const auto& [member, bytes] : zip_.members()) {
      const fs::path path = member;
      if (path.parent_path().filename() == "models" && path.extension() == ".json") names.push_back(path.stem());
    }
    if (names.size() != 1) {
      fail(names.empty() ? "is not from torch.export"
                         : cat("holds the graphs ", few_of(names), ", not train and eval"));
    }
    return names[0];
  }

  json read_json(const std::string& path) const {
    const auto text = zip_.in_top_folder(path);
    if (!text) fail("lacks ", path, ", as files of PyTorch 2.8 and earlier do");
    return json::parse(standard_json(*text));
  }

  json read_program(const std::string& program) {
    json whole = read_json(cat("models/", program, ".json"));
    if (const json& major = whole.at("schema_version").at("major"); major != schema_version) {
      fail("has version ", major.dump(), " of the export format, and this release reads version ", schema_version);
    }
    note_batch_limits(whole);
    json module = {{"graph", std::move(whole.at("graph_module").at("graph"))},
                   {"signature", std::move(whole.at("graph_module").at("signature"))}};
    strip_notes(module["graph"]);
    const json weights = read_json(cat("data/weights/", program, "_weights_config.json")).at("config");
    const json constants = read_json(cat("data/constants/", program, "_constants_config.json")).at("config");
    // The signature has them in the order that the module declares them, which tells its first layer from its last.
    for (const json& spec : module["signature"].at("input_specs")) {
      const std::string name = spec.value("/parameter/parameter_name"_json_pointer, "");
      if (weights.contains(name)) add_tensor(name, weights.at(name), "data/weights/", true);
    }
    for (const auto& [name, entry] : weights.items()) add_tensor(name, entry, "data/weights/", true);
    std::map<std::string, std::string> renamed;
    for (const auto& [name, entry] : constants.items()) {
      renamed[name] = add_tensor(name, entry, "data/constants/", false);
    }
    for (json& spec : module["signature"].at("input_specs")) {
      if (!spec.contains("tensor_constant")) continue;
      json& name = spec["tensor_constant"].at("tensor_constant_name");
      if (renamed.contains(name)) name = renamed.at(name);
    }
    return module;
  }

  /// The tracer follows one side of a test of the batch size, and notes the sizes that lead there, from 2 at least.
  void note_batch_limits(const json& program) {
    const json ranges = program.value("range_constraints", json::object());
    const json& module = program.at("graph_module");
    for (const json& spec : module.at("signature").at("input_specs")) {
      const std::string input = spec.value("/user_input/arg/as_tensor/name"_json_pointer, "");
      const json meta = module.at("graph").at("tensor_values").value(input, json::object());
      // The size is written like Symbol('s77', positive=True, integer=True).
      const std::vector<std::string> symbol = split(meta.value("/sizes/0/as_expr/expr_str"_json_pointer, ""), "'");
      if (symbol.size() != 3 || !ranges.contains(symbol[1])) continue;
      const json& range = ranges.at(symbol[1]);
      if (range.at("min_val") > 2) batch_limits_.insert(cat("at least ", range.at("min_val").get<std::int64_t>()));
      if (!range.at("max_val").is_null()) {
        batch_limits_.insert(cat("at most ", range.at("max_val").get<std::int64_t>()));
      }
    }
  }

  /// Returns the name that it gets. The two graphs number their constants separately, so one name may stand for two.
  std::string add_tensor(std::string name, const json& entry, const std::string& folder, bool in_state_dict) {
    const auto known = std::ranges::find(tensors_, name, &ExportedTensor::name);
    if (known != tensors_.end() && in_state_dict) return name;
    if (entry.at("use_pickle")) {
      fail(name, " is pickled, as tensor subclasses and custom objects are, and cannot be read");
    }
    const json& meta = entry.at("tensor_meta");
    const auto integer = [&](const json& value) {
      if (!value.is_number_integer()) fail("the sizes of ", name, " are damaged");
      return value.get<std::int64_t>();
    };
    StridedLayout layout{.dtype = exported_dtype(integer(meta.at("dtype"))),
                         .offset = integer(meta.at("storage_offset").at("as_int"))};
    for (const json& size : meta.at("sizes")) layout.shape.push_back(integer(size.at("as_int")));
    for (const json& stride : meta.at("strides")) layout.strides.push_back(integer(stride.at("as_int")));
    if (layout.dtype.empty()) fail(name, " has a complex or quantised type, which cannot be read");
    const std::string member = folder + entry.at("path_name").get<std::string>();
    auto stored = copier_.copy(zip_.in_top_folder(member).value_or(""), layout);
    if (!stored) fail("the values of ", name, " are missing or damaged");
    if (known != tensors_.end()) {
      if (known->stored.shape == stored->shape && known->stored.bytes == stored->bytes) return name;
      name += ".eval";
    }
    const std::pair place(member, layout);
    const auto twin = static_cast<std::size_t>(std::ranges::find(places_, place) - places_.begin());
    const bool is_tied = twin < places_.size() && stored->numel() > 0;
    tensors_.push_back({.name = name,
                        .stored = std::move(*stored),
                        .is_trained = entry.at("is_param") && meta.at("requires_grad"),
                        .in_state_dict = in_state_dict,
                        .same_as = is_tied ? tensors_[twin].name : ""});
    places_.push_back(place);
    return name;
  }

  [[noreturn]] void fail(const auto&... cause) const {
    throw Error(ExitCode::bad_data, name_, ": ", cause..., "; ", export_remedy);
  }

  const std::string& name_;
  Zip zip_;
  TensorCopier copier_;
  std::vector<ExportedTensor> tensors_;
  std::vector<std::pair<std::string, StridedLayout>> places_;
  std::set<std::string> batch_limits_;
  ExportNotes notes_;
  bool uses_transformers_ = false;
};

}  // namespace

ExportedModel read_pt2(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with("\177ELF")) {
    throw Error(ExitCode::bad_data, name, ": is compiled code, as AOTInductor makes it, and cannot be trained; ",
                export_remedy);
  }
  if (!Zip::starts(bytes)) throw Error(ExitCode::bad_data, name, ": is not from torch.export; ", export_remedy);
  try {
    return Package(bytes, name).read();
  } catch (const json::exception&) {
    throw Error(ExitCode::bad_data, name, ": is damaged; ", export_remedy);
  }
}

}  // namespace trainctl
