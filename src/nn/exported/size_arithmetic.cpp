#include "nn/exported/size_arithmetic.h"

#include <ATen/ScalarOps.h>

#include <array>
#include <cmath>

#include "base/error.h"
#include "nn/layers/stateless_layers.h"

namespace trainctl {

namespace {

enum class Gives : std::uint8_t { as_operands, integer, number };

constexpr std::size_t most_operands = 3;
using Operands = const std::array<double, most_operands>&;

struct Operation {
  std::size_t operands;
  Gives gives;
  double (*apply)(Operands x);
};

constexpr double truth(bool holds) { return holds ? 1 : 0; }

std::int64_t bits(double whole) { return std::llround(whole); }

/// Sizes are far below 2^53, so doubles hold them exactly.
const std::map<std::string, Operation>& operations() {
  using enum Gives;
  static const std::map<std::string, Operation> table = {
      {"_operator.add", {2, as_operands, [](Operands x) { return x[0] + x[1]; }}},
      {"_operator.sub", {2, as_operands, [](Operands x) { return x[0] - x[1]; }}},
      {"_operator.mul", {2, as_operands, [](Operands x) { return x[0] * x[1]; }}},
      {"_operator.truediv", {2, number, [](Operands x) { return x[0] / x[1]; }}},
      {"_operator.floordiv", {2, as_operands, [](Operands x) { return std::floor(x[0] / x[1]); }}},
      {"_operator.mod", {2, as_operands, [](Operands x) { return x[0] - (x[1] * std::floor(x[0] / x[1])); }}},
      {"_operator.pow", {2, as_operands, [](Operands x) { return std::pow(x[0], x[1]); }}},
      {"_operator.neg", {1, as_operands, [](Operands x) { return -x[0]; }}},
      {"_operator.pos", {1, as_operands, [](Operands x) { return x[0]; }}},
      {"_operator.eq", {2, integer, [](Operands x) { return truth(x[0] == x[1]); }}},
      {"_operator.ne", {2, integer, [](Operands x) { return truth(x[0] != x[1]); }}},
      {"_operator.lt", {2, integer, [](Operands x) { return truth(x[0] < x[1]); }}},
      {"_operator.le", {2, integer, [](Operands x) { return truth(x[0] <= x[1]); }}},
      {"_operator.gt", {2, integer, [](Operands x) { return truth(x[0] > x[1]); }}},
      {"_operator.ge", {2, integer, [](Operands x) { return truth(x[0] >= x[1]); }}},
      {"_operator.and_", {2, integer, [](Operands x) { return static_cast<double>(bits(x[0]) & bits(x[1])); }}},
      {"_operator.or_", {2, integer, [](Operands x) { return static_cast<double>(bits(x[0]) | bits(x[1])); }}},
      {"_operator.lshift", {2, integer, [](Operands x) { return x[0] * std::exp2(x[1]); }}},
      {"_operator.rshift", {2, integer, [](Operands x) { return std::floor(x[0] / std::exp2(x[1])); }}},
      {"torch.sym_ite", {3, as_operands, [](Operands x) { return x[0] != 0 ? x[1] : x[2]; }}},
      {"torch.sym_not", {1, integer, [](Operands x) { return truth(x[0] == 0); }}},
      {"torch.sym_max", {2, as_operands, [](Operands x) { return std::max(x[0], x[1]); }}},
      {"torch.sym_min", {2, as_operands, [](Operands x) { return std::min(x[0], x[1]); }}},
      {"torch.sym_float", {1, number, [](Operands x) { return x[0]; }}},
      {"torch.sym_int", {1, integer, [](Operands x) { return std::trunc(x[0]); }}},
      {"torch._sym_sqrt", {1, number, [](Operands x) { return std::sqrt(x[0]); }}},
      {"math.trunc", {1, integer, [](Operands x) { return std::trunc(x[0]); }}},
      {"math.floor", {1, integer, [](Operands x) { return std::floor(x[0]); }}},
      {"math.ceil", {1, integer, [](Operands x) { return std::ceil(x[0]); }}},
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
        std::array<double, most_operands> operands{};
        bool has_fraction = false;
        for (std::size_t i = 0, next = 0; i < constants.size(); ++i) {
          const at::Scalar operand = constants[i] ? *constants[i] : given[next++].item();
          operands.at(i) = operand.toDouble();
          has_fraction |= operand.isFloatingPoint();
        }
        const double result = operation.apply(operands);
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
