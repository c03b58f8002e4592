#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "config/codec.h"

/// Reads a command's arguments and the values of its options. Every failure is a bad command line.
namespace trainctl::cli {

/// Says what is wrong, and how the command is written.
Error usage_error(const Command& command, std::string_view cause);

/// Throws if `--name` is a misspelling of one of the command's options, sooner than of one of `keys`.
void refuse_misspelt_option(Command& command, const std::string& name, const std::vector<std::string>& keys = {});

/// The name in `--name` or `--name=value`. Empty for any other word.
std::string option_name(const std::string& word);

/// The arguments of a command that takes exactly `count`, and no overrides.
const std::vector<std::string>& plain_arguments(const Invocation& invocation, Command& command, std::size_t count);
inline const std::string& sole_argument(const Invocation& invocation, Command& command) {
  return plain_arguments(invocation, command, 1)[0];
}

/// The argument in front of the overrides. `what` names it.
const std::string& first_argument(const Invocation& invocation, const Command& command, std::string_view what);

/// Calls `read`, and puts the option's name in front of a BadValue from it.
auto read_option(std::string_view name, const auto& read) {
  try {
    return read();
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_recipe, name, ": ", error.what());
  }
}

std::int64_t count_option(std::string_view name, const std::string& text, std::int64_t least,
                          std::int64_t most = std::numeric_limits<std::int64_t>::max());

inline std::optional<std::string> if_given(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

/// Nothing if the option was not given.
template <class Enum>
std::optional<Enum> if_chosen(std::string_view option, const std::string& text) {
  if (text.empty()) return std::nullopt;
  return read_option(option, [&] { return Codec<Enum>::read(Node::scalar(text)); });
}

inline constexpr const char* device_help = "cpu, gpu or auto. Default: a GPU, if the run used one and there is one.";

}  // namespace trainctl::cli
