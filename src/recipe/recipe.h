#pragma once

#include <memory>
#include <string>

#include "config/arguments.h"
#include "config/settings.h"
#include "recipe/trainer_hparams.h"

namespace trainctl {

inline constexpr Kind recipe_kind = kind<TrainerHparams>();

/// A valid recipe: its typed values, and where each was written.
class Recipe {
 public:
  /// Throws one Error with every problem. `base` lies under all the sources.
  explicit Recipe(const RecipeSources& sources, Node base = Node::of(Node::Kind::mapping));
  /// The recipe that a checkpoint holds, as a tree to pass as `base`. `place` names it in errors.
  static Node parse_stored(const std::string& yaml, const std::string& place);

  TrainerHparams& hparams() const { return *hparams_; }
  TrainerHparams* operator->() const { return hparams_.get(); }
  const std::vector<fs::path>& files() const { return files_; }

  /// Where a key, which may be dotted, was written.
  Origin origin_of(std::string_view key) const;
  /// An error that names the place where `path`, or the nearest key above it, was written.
  Error error_at(const std::string& path, std::string_view message) const;
  /// The same for a key inside the component at `path`.
  Error error_in(const std::string& path, const BadKey& error) const {
    return error_at(error.path().empty() ? path : dotted(path, error.path()), error.cause());
  }

  /// Runs `action`, and gives a BadKey from it the place of the component at `path`.
  auto within(const std::string& path, const auto& action) const {
    try {
      return action();
    } catch (const BadKey& error) {
      throw error_in(path, error);
    }
  }

  /// The source of all the run's random draws.
  RandomKey key() const { return RandomKey(hparams_->seed.value_or(0)); }
  /// Every key with its value. An address has lost its credentials.
  std::string to_yaml(bool with_origins = false) const;
  /// As a run keeps it. Leave to overwrite, or to accept changed data, is for one command, and is not kept.
  std::string to_stored_yaml() const;
  std::vector<Setting> settings() const;

  /// `run_name` as plain text; empty if there is none.
  std::string run_name() const;
  /// The run's own folder.
  fs::path folder() const { return (hparams_->output_dir / run_name()).lexically_normal(); }
  bool run_name_quotes_keys() const { return run_name_quotes_keys_; }
  void set_run_name(const std::string& name) const;
  /// A hash of what makes this run what it is: not its length, its name, its threads and ranks, or what it writes and
  /// shows.
  std::string fingerprint() const;

 private:
  void fill_run_name();
  void take_operator_lists(const RecipeSources& sources);

  std::unique_ptr<TrainerHparams> hparams_;
  std::vector<fs::path> files_;
  Node written_;
  bool run_name_quotes_keys_ = false;
};

}  // namespace trainctl
