#pragma once

#include <memory>

#include "base/terminal.h"

namespace trainctl {

class Callback;

/// A bar with the loss, the speed and the time left, and a line for each epoch and evaluation.
std::unique_ptr<Callback> make_progress_display(Stream stream);

}  // namespace trainctl
