#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>

#include "base/error.h"

namespace trainctl::mlflow {

/// Turns names into keys that MLflow takes. Names that would get one key are numbered, in the order that they come in.
class Keys {
 public:
  const std::string& of(const std::string& name);

 private:
  std::map<std::string, std::string> by_name_;
  std::set<std::string> taken_;
};

struct Metric {
  std::string key;  ///< From `Keys`.
  double value = 0;
  std::int64_t step = 0;
  std::int64_t milliseconds = 0;
};

using Texts = std::map<std::string, std::string>;

inline constexpr std::size_t most_metrics_a_request = 1000;

/// The server has understood a request and will never take it.
class Rejection : public Error {
 public:
  explicit Rejection(const std::string& message) : Error(ExitCode::environment, message) {}
};

struct RunDescription {
  std::string experiment;
  std::string experiment_id;  ///< If it is given, it stands in for the name.
  std::string name;
  std::string identity;  ///< Finds the run again.
  std::int64_t milliseconds = 0;
  Texts parameters;
  Texts tags;
};

/// One run on a tracking server, through its REST API. Every failure throws an Error.
class Run {
 public:
  /// Finds the run or makes it, and marks it as running. Setting `is_cancelled` breaks off any request.
  Run(std::string address, const RunDescription& description, const std::atomic<bool>& is_cancelled);

  /// Sends those that come after the last step that the server has of their key.
  void log(std::span<const Metric> metrics);
  /// `status` is FINISHED, FAILED or KILLED.
  void end(std::string_view status, std::int64_t milliseconds) const;

 private:
  struct Answer;

  Answer ask(const std::string& endpoint, const std::string& body, std::string_view expected_error = {}) const;
  std::string find_experiment(const std::string& name) const;
  void log_texts(const char* kind, const Texts& texts) const;

  std::string address_;
  const std::atomic<bool>& is_cancelled_;
  std::string id_;
  std::map<std::string, std::int64_t> last_steps_;
};

}  // namespace trainctl::mlflow
