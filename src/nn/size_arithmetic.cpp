#include "nn/size_arithmetic.h"

#include <ATen/ScalarOps.h>

#include <cmath>

#include "base/error.h"
#include "nn/stateless_layers.h"

namespace trainctl {

namespace {

enum class Gives : std::uint8_t { as_operands, integer, number };

struct Operation {
  std::size_t operands;
  Gives gives;
  double (*apply)(double a, double b);
};

constexpr double truth(bool holds) { return holds ? 1 : 0; }

/// Sizes are far below 2^53, so doubles hold them exactly.
const std::map<std::string, Operation>& operations() {
  using enum Gives;
  static const std::map<std::string, Operation> table = {
      {"_operator.add", {2, as_operands, [](double a, double b) { return a + b; }}},
      {"_operator.sub", {2, as_operands, [](double a, double b) { return a - b; }}},
      {"_operator.mul", {2, as_operands, [](double a, double b) { return a * b; }}},
      {"_operator.truediv", {2, number, [](double a, double b) { return a / b; }}},
      {"_operator.floordiv", {2, as_operands, [](double a, double b) { return std::floor(a / b); }}},
      {"_operator.mod", {2, as_operands, [](double a, double b) { return a - (b * std::floor(a / b)); }}},
      {"_operator.pow", {2, as_operands, [](double a, double b) { return std::pow(a, b); }}},
      {"_operator.neg", {1, as_operands, [](double a, double /*b*/) { return -a; }}},
      {"_operator.pos", {1, as_operands, [](double a, double /*b*/) { return a; }}},
      {"_operator.eq", {2, integer, [](double a, double b) { return truth(a == b); }}},
      {"_operator.ne", {2, integer, [](double a, double b) { return truth(a != b); }}},
      {"_operator.lt", {2, integer, [](double a, double b) { return truth(a < b); }}},
      {"_operator.le", {2, integer, [](double a, double b) { return truth(a <= b); }}},
      {"_operator.gt", {2, integer, [](double a, double b) { return truth(a > b); }}},
      {"_operator.ge", {2, integer, [](double a, double b) { return truth(a >= b); }}},
      {"_operator.and_", {2, integer, [](double a, double b) { return truth(a != 0 && b != 0); }}},
      {"_operator.or_", {2, integer, [](double a, double b) { return truth(a != 0 || b != 0); }}},
      {"torch.sym_not", {1, integer, [](double a, double /*b*/) { return truth(a == 0); }}},
      {"torch.sym_max", {2, as_operands, [](double a, double b) { return std::max(a, b); }}},
      {"torch.sym_min", {2, as_operands, [](double a, double b) { return std::min(a, b); }}},
      {"torch.sym_float", {1, number, [](double a, double /*b*/) { return a; }}},
      {"torch.sym_int", {1, integer, [](double a, double /*b*/) { return std::trunc(a); }}},
      {"torch._sym_sqrt", {1, number, [](double a, double /*b*/) { return std::sqrt(a); }}},
      {"math.trunc", {1, integer, [](double a, double /*b*/) { return std::trunc(a); }}},
      {"math.floor", {1, integer, [](double a, double /*b*/) { return std::floor(a); }}},
      {"math.ceil", {1, integer, [](double a, double /*b*/) { return std::ceil(a); }}},
  };
  return table;
}

}  // namespace

bool is_size_arithmetic(const std::string& target) { return operations().contains(target); }

Tensor number_tensor(const at::Scalar& number) { return at::native::wrapped_scalar_tensor(number); }

LayerPtr make_size_arithmetic(const GraphNode& node, std::vector<std::string>& inputs) {
  const Operation& operation = operations().at(node.target);
  if (node.arguments.size() != operation.operands || node.results.size() != 1 ||
      node.results[0].kind != GraphValue::Kind::edge) {
    throw BadValue(describe_node(node), " has the wrong number of operands");
  }
  std::vector<std::optional<at::Scalar>> constants;
  for (const auto& [key, value] : node.arguments) {
    if (value.kind == GraphValue::Kind::edge) {
      inputs.push_back(value.text);
      constants.emplace_back();
    } else {
      constants.emplace_back(value.kind == GraphValue::Kind::number ? at::Scalar(value.number)
                                                                    : at::Scalar(value.integer));
    }
  }
  return std::make_unique<Function>(
      "size", "", [&operation, constants, place = describe_node(node)](const Tensors& given) {
        std::array<at::Scalar, 2> operands;
        for (std::size_t i = 0, next = 0; i < constants.size(); ++i) {
          operands.at(i) = constants[i] ? *constants[i] : given[next++].item();
        }
        const double result = operation.apply(operands[0].toDouble(), operands[1].toDouble());
        const bool has_fraction = operands[0].isFloatingPoint() || operands[1].isFloatingPoint();
        if (operation.gives == Gives::number || (operation.gives == Gives::as_operands && has_fraction)) {
          return number_tensor(result);
        }
        if (!(std::abs(result) < 0x1p63)) {
          throw Error(ExitCode::bad_data, "model: ", place, " gives ", result,
                      " for a size; check that the model takes this data in Python");
        }
        return number_tensor(static_cast<std::int64_t>(result));
      });
}

}  // namespace trainctl
