#pragma once

#include <optional>

#include "base/files.h"

/// Files that come with the program. They are found from its own place, so an installed tree may be moved.
namespace trainctl {

/// The folder that holds `recipes`, `hparams` and `python`: that of an installed tree, or the checkout.
std::optional<fs::path> shipped_folder();

/// What to do about a program without Apache Arrow: a wheel's users install an extra, and others build again.
std::string arrow_remedy();

/// The file of certificate authorities to trust, if not the one that libcurl was built to read.
std::optional<std::string> certificate_authorities();

}  // namespace trainctl
