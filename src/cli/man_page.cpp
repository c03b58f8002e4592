#include "cli/man_page.h"

#include "cli/command.h"
#include "version.h"

namespace trainctl::cli {
namespace {

constexpr std::string_view opening = R"(.nh
.ad l
.SH NAME
trainctl \- train a neural network from a YAML recipe
.SH SYNOPSIS
.B trainctl
.I COMMAND
.RI [ ARGUMENT ...]
.br
.B trainctl \-\-version
.SH DESCRIPTION
A recipe names a model, its data, an optimizer and a duration.
.B trainctl fit
trains it, and writes a folder with the resolved recipe, the metrics and a checkpoint.
The last line on stdout is the result, in JSON. Progress and messages go to stderr.
.PP
)";

constexpr std::string_view closing = R"(.SH EXIT STATUS
.IP 0
Finished, or stopped early by the recipe.
.IP 1
A bug in trainctl.
.IP 2
A bad command line or recipe.
.IP 3
Bad or missing data, model file or checkpoint.
.IP 4
The run diverged.
.IP 5
The disk, the memory, the network, the device or another rank failed.
.IP 75
Interrupted or paused. The run is saved, and
.B \-\-resume
continues it.
.SH ENVIRONMENT
.TP
.BI TRAINCTL_ KEY
Overrides a key, with two underscores for a dot: TRAINCTL_OPTIMIZER__LR=0.1.
.TP
.B OMP_NUM_THREADS
The threads to use, unless the recipe has num_threads.
.TP
.B XDG_CACHE_HOME
Its folder trainctl keeps downloads and tokenised text. Default: ~/.cache.
.TP
.B SSL_CERT_FILE
The certificate authorities to trust.
.SH FILES
These are under the prefix that trainctl is installed in.
.TP
.I share/trainctl
Complete recipes, fragments to lay over them, a JSON Schema for editors, and the script that exports a PyTorch model.
.TP
.I share/doc/trainctl
The manual. It starts at README.md.
)";

std::string roff(std::string_view text) {
  // The first mark keeps a line that starts with a dot from being taken for a request.
  return cat("\\&", replace_all(replace_all(replace_all(text, "\\", "\\e"), "-", "\\-"), "`", "\\(ga"), '\n');
}

}  // namespace

std::string man_page() {
  std::string page = cat(".TH TRAINCTL 1 \"\" \"trainctl " TRAINCTL_VERSION "\"\n", opening,
                         roff(replace_all(override_help, "\n", " ")), ".SH COMMANDS\n");
  for (const auto& command : all_commands()) {
    const Command::About about = command->about();
    page += cat(".SS ", roff(cat(about.name, ' ', about.usage)), roff(about.summary));
    for (const auto& [names, help, takes_value] : options_of(*command)) {
      page += cat(".TP\n.B ", roff(replace_all(names, ",", ", ") + (takes_value ? " VALUE" : "")), roff(help));
    }
  }
  return cat(page, closing);
}

}  // namespace trainctl::cli
