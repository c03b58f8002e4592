#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainctl {

/// Runs a program from PATH, without a shell and with `input` on its stdin, and then shows on stderr what it printed.
/// After `timeout` seconds, or at a signal to stop, it is killed with all that it has started.
/// Returns what went wrong, or nothing.
std::string run_program(std::vector<std::string> words, std::string_view input, double timeout);

/// Throws BadValue unless `name` is a program that can be run.
void require_program(const std::string& name);

/// The list that `execve` takes. It points into `words`.
std::vector<char*> pointers_to(std::vector<std::string>& words);

}  // namespace trainctl
