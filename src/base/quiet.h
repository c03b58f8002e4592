#pragma once

namespace trainctl::log {

/// While it lives, only failures are shown. It is for work whose messages the user gets elsewhere.
class Quiet {
 public:
  Quiet();
  Quiet(Quiet&&) = delete;
  ~Quiet();

 private:
  int level_before_;
};

}  // namespace trainctl::log
