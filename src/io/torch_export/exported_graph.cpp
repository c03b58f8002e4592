#include "io/torch_export/exported_graph.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "io/files/json_tree.h"

namespace trainctl {

namespace {

using nlohmann::json;

struct BadGraph : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The schema's unions are objects with one member.
std::pair<std::string, const json&> variant_of(const json& value) {
  if (!value.is_object() || value.size() != 1) throw BadGraph("a value is damaged");
  return {value.begin().key(), value.begin().value()};
}

std::int64_t integer_of(const json& value) {
  if (!value.is_number_integer()) throw BadGraph("an integer is damaged");
  return value.get<std::int64_t>();
}

/// Gives a subgraph's edges names of their own.
struct Scope {
  std::string prefix;
  std::map<std::string, GraphValue> bound;
  bool tracks_gradient = true;
  bool is_in_float32 = false;

  GraphValue edge(const std::string& name) const {
    return bound.contains(name) ? bound.at(name) : GraphValue{GraphValue::Kind::edge, prefix + name};
  }
};

GraphValue parse_value(const json& argument, const Scope& scope);

GraphValue parse_plain(const std::string& tag, const json& value, const Scope& scope) {
  if (tag == "as_none") return {};
  if (tag == "as_tensor") return scope.edge(value.at("name"));
  if (tag == "as_name") return scope.edge(value);
  if (tag.starts_with("as_sym_") || tag == "as_optional_tensor") return parse_value(value, scope);
  if (tag == "as_int") return {.kind = GraphValue::Kind::integer, .integer = integer_of(value)};
  if (tag == "as_float") {
    return {.kind = GraphValue::Kind::number,
            .number = value.is_string() ? std::strtod(value.get<std::string>().c_str(), nullptr) : value.get<double>()};
  }
  if (tag == "as_bool") return {.kind = GraphValue::Kind::boolean, .integer = value.get<bool>() ? 1 : 0};
  if (tag == "as_string") return {GraphValue::Kind::text, value};
  if (tag == "as_memory_format") return {.kind = GraphValue::Kind::memory_format, .integer = integer_of(value)};
  if (tag == "as_device") return {GraphValue::Kind::device};
  constexpr int strided = 7;
  if (tag == "as_layout" && value == strided) return {GraphValue::Kind::layout};
  if (tag == "as_scalar_type" && !exported_dtype(integer_of(value)).empty()) {
    return {GraphValue::Kind::scalar_type, exported_dtype(integer_of(value))};
  }
  throw BadGraph(cat("it has an argument of an unsupported kind (", tag, ')'));
}

GraphValue parse_value(const json& argument, const Scope& scope) {
  const auto [tag, value] = variant_of(argument);
  if (!value.is_array()) return parse_plain(tag, value, scope);
  GraphValue list{GraphValue::Kind::list};
  for (const json& item : value) list.items.push_back(parse_plain(tag.substr(0, tag.size() - 1), item, scope));
  return list;
}

class GraphParser {
 public:
  explicit GraphParser(int version) : version_(version) {}

  ExportedGraph parse(const json& module) {
    Scope scope;
    for (const json& spec : module.at("signature").at("input_specs")) add_input(spec);
    add_nodes(module.at("graph"), scope);
    for (const json& spec : module.at("signature").at("output_specs")) add_output(spec, scope);
    require_written_before_read();
    return std::move(graph_);
  }

 private:
  void add_input(const json& spec) {
    const auto [role, input] = variant_of(spec);
    if (role == "user_input") {
      parse_value(input.at("arg"), {}).list_edges(graph_.inputs);
    } else if (role == "parameter" || role == "buffer" || role == "tensor_constant") {
      graph_.state[input.at("arg").at("name")] = input.at(role + "_name");
    } else if (role != "constant_input") {
      throw BadGraph("it takes an input of the unsupported kind " + role);
    }
  }

  void add_output(const json& spec, const Scope& scope) {
    const auto [role, output] = variant_of(spec);
    if (role == "user_output" || role == "loss_output") {
      (role == "user_output" ? parse_value(output.at("arg"), scope) : scope.edge(output.at("arg").at("name")))
          .list_edges(graph_.outputs);
    } else if (role == "buffer_mutation") {
      const auto buffer = std::ranges::find(graph_.state, output.at("buffer_name").get<std::string>(),
                                            [](const auto& entry) { return entry.second; });
      if (buffer == graph_.state.end()) throw BadGraph("it writes a buffer that it does not have");
      const std::string name = "update_" + buffer->first;
      graph_.nodes.push_back(
          {name,
           "torch.ops.aten.copy_.default",
           "",
           {{"self", {GraphValue::Kind::edge, buffer->first}}, {"src", scope.edge(output.at("arg").at("name"))}},
           {{GraphValue::Kind::edge, name}},
           false});
    } else if (role != "user_input_mutation") {
      throw BadGraph("it gives an output of the unsupported kind " + role);
    }
  }

  void add_nodes(const json& graph, Scope& scope) {
    for (const auto& [name, meta] : graph.at("tensor_values").items()) {
      GraphTensor& tensor = graph_.tensors[scope.prefix + name];
      tensor = {exported_dtype(integer_of(meta.at("dtype")))};
      for (const json& size : meta.at("sizes")) {
        tensor.shape.push_back(size.contains("as_int") ? cat(integer_of(size.at("as_int")))
                                                       : size.at("as_expr").at("expr_str").get<std::string>());
      }
    }
    for (const json& node : graph.at("nodes")) {
      const std::string target = node.at("target");
      if (target == "torch.ops.higher_order.wrap_with_set_grad_enabled") {
        const bool tracks_gradient = node.at("inputs").at(0).at("arg").at("as_bool");
        write_out(node, 1, {.tracks_gradient = tracks_gradient, .is_in_float32 = scope.is_in_float32}, scope);
      } else if (target == "torch.ops.higher_order.wrap_with_autocast" &&
                 node.at("inputs").at(2).at("arg").at("as_bool") == false) {
        write_out(node, 4, {.tracks_gradient = scope.tracks_gradient, .is_in_float32 = version_ >= 2}, scope);
      } else {
        add_node(node, scope);
      }
    }
  }

  void add_node(const json& written, const Scope& scope) {
    GraphNode& node = graph_.nodes.emplace_back(GraphNode{.target = written.at("target"),
                                                          .module = written.value("module", ""),
                                                          .tracks_gradient = scope.tracks_gradient,
                                                          .is_in_float32 = scope.is_in_float32});
    std::vector<std::string> edges;
    for (const json& result : written.at("outputs")) {
      node.results.emplace_back(parse_value(result, scope)).list_edges(edges);
    }
    node.name = edges.empty() ? cat("check_", graph_.nodes.size()) : edges[0];
    // Their arguments are graphs. They are reported with the other operators that cannot be run.
    if (node.target.starts_with("torch.ops.higher_order.")) return;
    for (const json& input : written.at("inputs")) {
      node.arguments.emplace_back(input.at("name"), parse_value(input.at("arg"), scope));
    }
  }

  /// The node's arguments are `settings` values, a subgraph, and the subgraph's inputs.
  void write_out(const json& node, std::size_t settings, Scope inner, Scope& outer) {
    const json& arguments = node.at("inputs");
    const json& subgraph = arguments.at(settings).at("arg").at("as_graph").at("graph");
    inner.prefix = cat("block", ++blocks_, '_');
    for (const json& input : subgraph.at("inputs")) {
      inner.bound[parse_value(input, {}).text] = parse_value(arguments.at(++settings).at("arg"), outer);
    }
    add_nodes(subgraph, inner);
    std::vector<std::string> names;
    for (const json& result : node.at("outputs")) parse_value(result, {}).list_edges(names);
    for (std::size_t i = 0; i < names.size(); ++i) {
      outer.bound[names[i]] = parse_value(subgraph.at("outputs").at(i), inner);
    }
  }

  void require_written_before_read() {
    std::set<std::string> written(graph_.inputs.begin(), graph_.inputs.end());
    for (const auto& [edge, name] : graph_.state) written.insert(edge);
    const auto require = [&](const std::vector<std::string>& edges, bool are_written) {
      for (const std::string& edge : edges) {
        if (written.insert(edge).second == are_written) throw BadGraph("its graph is damaged at " + in_quotes(edge));
      }
    };
    for (const GraphNode& node : graph_.nodes) {
      std::vector<std::string> read;
      std::vector<std::string> made;
      for (const auto& [key, value] : node.arguments) value.list_edges(read);
      for (const GraphValue& result : node.results) result.list_edges(made);
      require(read, true);
      require(made, false);
    }
    require(graph_.outputs, true);
    const auto is_no_tensor = [&](const std::string& edge) { return !graph_.tensors.contains(edge); };
    std::erase_if(graph_.outputs, is_no_tensor);
    if (graph_.inputs.empty() || graph_.outputs.empty() || std::ranges::any_of(graph_.inputs, is_no_tensor)) {
      throw BadGraph("its forward does not take tensors and return tensors");
    }
  }

  int version_;
  ExportedGraph graph_;
  int blocks_ = 0;
};

ExportRecord parse_record(const json& written, const ExportedGraph& graph) {
  static const std::map<std::string, InputRole> roles = {{"data", InputRole::data},
                                                         {"targets", InputRole::targets},
                                                         {"attention_mask", InputRole::attention_mask},
                                                         {"token_type_ids", InputRole::token_type_ids}};
  ExportRecord record;
  written.at("classes").get_to(record.classes);
  written.at("in_evaluation_mode").get_to(record.in_evaluation_mode);
  if (written.contains("padding_id")) record.padding_id = integer_of(written.at("padding_id"));
  record.predicts_masked_tokens = written.value("predicts_masked_tokens", false);
  record.problem_type = written.value("problem_type", "");
  record.gives_values = written.value("gives_values", false);
  for (const json& input : written.at("inputs")) {
    const std::string role = input.at("role");
    if (!roles.contains(role)) throw BadGraph("it takes an input with the unknown role " + in_quotes(role));
    record.inputs.push_back({roles.at(role), input.at("is_optional"), input.at("name")});
  }
  if (record.inputs.size() != graph.inputs.size()) throw BadGraph("its record of its inputs is damaged");
  record.outputs = written.value("outputs", std::vector<std::string>());
  if (record.outputs.size() != graph.outputs.size()) record.outputs.clear();
  return record;
}

}  // namespace

void GraphValue::list_edges(std::vector<std::string>& edges) const {
  if (kind == GraphValue::Kind::edge) edges.push_back(text);
  for (const GraphValue& item : items) item.list_edges(edges);
}

std::optional<double> GraphValue::as_number() const {
  if (kind == GraphValue::Kind::integer) return static_cast<double>(integer);
  return kind == GraphValue::Kind::number ? std::optional(number) : std::nullopt;
}

std::string GraphNode::operator_name() const {
  return replace_all(replace_all(target, "torch.ops.aten.", ""), ".default", "");
}

std::optional<bool> GraphNode::is_in_training_mode() const {
  if (argument("dropout_p").number > 0) return true;
  if (target.find("_no_training") != std::string::npos) return false;
  const bool drops = argument("p").number > 0 || argument("dropout").number > 0;
  const bool has_statistics = argument("running_mean").kind == GraphValue::Kind::edge;
  for (const char* key : {"train", "training", "use_input_stats"}) {
    if ((drops || has_statistics) && argument(key).kind == GraphValue::Kind::boolean) return argument(key).integer != 0;
  }
  return std::nullopt;
}

const GraphValue& GraphNode::argument(std::string_view key) const {
  static const GraphValue none;
  const auto found =
      std::ranges::find(arguments, key, [](const auto& argument) { return std::string_view(argument.first); });
  return found == arguments.end() ? none : found->second;
}

std::string describe_node(const GraphNode& node) {
  return cat(replace_all(node.target, "torch.ops.", ""), " in ", node.module.empty() ? "forward" : node.module);
}

std::string exported_dtype(std::int64_t code) {
  static const std::map<std::int64_t, std::string> dtypes = {{1, "U8"},    {2, "I8"},   {3, "I16"}, {4, "I32"},
                                                             {5, "I64"},   {6, "F16"},  {7, "F32"}, {8, "F64"},
                                                             {12, "BOOL"}, {13, "BF16"}};
  return dtypes.contains(code) ? dtypes.at(code) : "";
}

ExportedModel parse_exported_model(std::string description, const std::string& name) {
  try {
    const json all = json::parse(standard_json(description));
    const int version = all.value("version", 1);
    ExportedModel model{.train = GraphParser(version).parse(all.at("train")),
                        .eval = GraphParser(version).parse(all.at("eval")),
                        .description = std::move(description),
                        .uses_transformers = all.value("uses_transformers", false),
                        .version = version};
    if (all.contains("record")) model.record = parse_record(all.at("record"), model.train);
    std::set<std::string> known;
    for (const json& entry : all.at("tensors")) {
      ExportedTensor tensor{entry.at("name"),
                            {entry.at("dtype")},
                            entry.at("is_trained"),
                            entry.at("in_state_dict"),
                            entry.at("same_as")};
      std::ranges::transform(entry.at("shape"), std::back_inserter(tensor.stored.shape), integer_of);
      const bool is_sound = std::ranges::none_of(tensor.stored.shape, [](std::int64_t length) { return length < 0; });
      if (!is_sound || (!tensor.same_as.empty() && !known.contains(tensor.same_as)) ||
          !known.insert(tensor.name).second) {
        throw BadGraph("its list of tensors is damaged");
      }
      model.tensors.push_back(std::move(tensor));
    }
    for (const ExportedGraph* graph : {&model.train, &model.eval}) {
      for (const auto& [edge, tensor] : graph->state) {
        if (!known.contains(tensor)) throw BadGraph("it has no values for " + tensor);
      }
    }
    return model;
  } catch (const json::exception&) {
    throw Error(ExitCode::bad_data, name, ": its graph is damaged; ", export_remedy);
  } catch (const BadGraph& error) {
    throw Error(ExitCode::bad_data, name, ": ", error.what(), "; ", export_remedy);
  }
}

}  // namespace trainctl
