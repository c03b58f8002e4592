#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>

#include "base/files.h"
#include "train/result.h"

/// Where a command's product goes.
namespace trainctl::cli {

/// Prints the error, if there is one, and then the result line.
ExitCode report(const Result& result);

/// Writes a product to stdout. Unlike a message, it is a failure if that does not work.
void print_output(std::string_view text);

/// The same for one that is written as it is made. `produce` is cut short once the reader has had enough.
void stream_output(const std::function<void(ByteSink&)>& produce);

/// The file that `-o` names, or nothing for stdout. Throws if it is one of `inputs`, a folder, a pipe or a device.
std::optional<fs::path> output_file(const std::string& option, std::initializer_list<fs::path> inputs = {});

/// Throws if the file holds anything but an earlier `product`, which `is_product` tells by the file's start.
void require_replaceable(const fs::path& file, std::string_view product,
                         const std::function<bool(std::string_view start)>& is_product);

/// Throws if the file is there already, or is named like a folder.
void require_new(const fs::path& file);

}  // namespace trainctl::cli
