#include "train/run/folder_guard.h"

#include "distributed/launch/config.h"

namespace trainctl {
namespace {

class FolderWatch final : public Callback {
 public:
  explicit FolderWatch(const FolderGuard& guard) : guard_(guard) {}

  void observe(Event event, const State& /*state*/, CallbackOutput& /*output*/) override {
    if (event == Event::eval_end || event == Event::fit_end) guard_.require_run_folder();
  }

 private:
  const FolderGuard& guard_;
};

}  // namespace

void FolderGuard::require_run_folder() const {
  if (run_folder_) run_folder_->require_held();
}

void FolderGuard::require_both() const {
  require_run_folder();
  if (save_folder_) save_folder_->require_held();
}

Checkpointer::Guards FolderGuard::for_saving(bool is_sharded) {
  const auto before_saving = [this, is_sharded] {
    require_run_folder();
    if (save_folder_) save_folder_->renew();
    if (is_sharded) dist::barrier();
  };
  return {.before_saving = before_saving, .before_naming = [this] { require_both(); }};
}

std::unique_ptr<Callback> FolderGuard::make_callback() const { return std::make_unique<FolderWatch>(*this); }

}  // namespace trainctl
