#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "config/manual.h"
#include "recipe/recipe.h"

namespace trainctl::cli {
namespace {

// The words are written into the script, so that a press of Tab does not wait for LibTorch to load.
constexpr std::string_view script = R"script(_trainctl() {
  local current=${COMP_WORDS[COMP_CWORD]} keys='@KEYS@' words=''
  if [ "$COMP_CWORD" -eq 1 ]; then
    words='@COMMANDS@ --help --version'
  else
    case ${COMP_WORDS[1]}:$current in
@CASES@      describe:*) words=$keys ;;
      completion:*) words='bash zsh' ;;
    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _trainctl trainctl
)script";

constexpr std::string_view zsh_start = R"script(#compdef trainctl
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }
autoload -Uz bashcompinit && bashcompinit
)script";
// From a folder in fpath, the script is run by the first press of Tab, which it must answer too.
constexpr std::string_view zsh_end =
    R"script([[ ${funcstack[1]} != _trainctl ]] || _bash_complete -o default -F _trainctl
)script";

std::string bash_script() {
  const std::vector<std::string> keys = all_key_names(recipe_kind);
  std::vector<std::string> names;
  std::string cases;
  for (const auto& command : all_commands()) {
    const Command::About about = command->about();
    std::string words = "--help";
    for (const DeclaredOption& option : options_of(*command)) words += ' ' + replace_all(option.names, ",", " ");
    names.push_back(about.name);
    cases +=
        cat("      ", about.name, ":-*) words=\"", words, about.takes_overrides ? " --${keys// / --}" : "", "\" ;;\n");
  }
  return replace_all(replace_all(replace_all(script, "@KEYS@", join(keys, " ")), "@COMMANDS@", join(names, " ")),
                     "@CASES@", cases);
}

class Completion final : public Command {
 public:
  About about() const override {
    return {.name = "completion",
            .usage = "bash|zsh",
            .summary = "Print a script that completes commands and keys: source <(trainctl completion bash)"};
  }

  ExitCode run(const Invocation& invocation) override {
    const std::string& shell = sole_argument(invocation, *this);
    if (shell != "bash" && shell != "zsh") {
      throw Error(ExitCode::bad_recipe, shell, ": unknown shell; choose from bash, zsh");
    }
    print_output(shell == "zsh" ? cat(zsh_start, bash_script(), zsh_end) : bash_script());
    return ExitCode::ok;
  }
};

}  // namespace

std::unique_ptr<Command> completion_command() { return std::make_unique<Completion>(); }

}  // namespace trainctl::cli
