#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "base/activity.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "io/files/digest.h"
#include "loggers/kinds.h"
#include "loggers/logger_hparams.h"
#include "loggers/metrics_reader.h"
#include "remote/http.h"
#include "remote/mlflow_client.h"

namespace trainctl {
namespace {

struct MlflowLogger final : MirrorHparams {
  static constexpr std::string_view key = "mlflow";
  static constexpr std::string_view summary =
      "Sends the recipe and the metrics to an MLflow tracking server, in the background.";

  std::optional<std::string> tracking_uri;
  std::optional<std::string> experiment_name;
  Node tags = Node::of(Node::Kind::mapping);
  double wait_at_end = 30;

  void describe(Fields& f) override {
    f("tracking_uri", tracking_uri, "The server's http or https address. Default: MLFLOW_TRACKING_URI.");
    f("experiment_name", experiment_name,
      "It is made if it is missing. Default: MLFLOW_EXPERIMENT_NAME, MLFLOW_EXPERIMENT_ID, or else Default.");
    f("tags", tags, "Names and values to tag the run with.");
    f("wait_at_end", wait_at_end, "Seconds that a run waits for the server once it has ended.", {.min = 0});
    MirrorHparams::describe(f);
  }
  void resolve(Checker& check) override {
    if (tracking_uri && !is_http_url(*tracking_uri)) {
      check.fail("tracking_uri",
                 "is not an http or https address; start `mlflow server`, and give the one that it prints");
    } else if (tracking_uri && without_credentials(*tracking_uri) != *tracking_uri) {
      check.fail("tracking_uri",
                 "holds a password or a query, and recipes are stored in checkpoints; set MLFLOW_TRACKING_USERNAME and "
                 "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN");
    }
    for (const Node& tag : tags.children) {
      if (!tag.is(Node::Kind::scalar)) {
        check.fail("tags", tag.key, " has no single value; write it like {team: vision}");
      }
    }
  }
  std::shared_ptr<Logger> build(const RunInfo& run) const override;
};

std::int64_t milliseconds_now() { return unix_microseconds() / 1000; }

/// Its thread follows metrics.jsonl. So the loop does nothing for it, an outage takes no memory, and a resume sends
/// what the server has missed.
class Sender final : public Logger {
 public:
  Sender(const MlflowLogger& settings, std::string address, std::string run_name)
      : settings_(settings),
        address_(std::move(address)),
        place_("mlflow: " + without_credentials(address_)),
        description_{.name = std::move(run_name)} {}
  Sender(Sender&&) = delete;
  ~Sender() override { cancel(); }

  void begin(const LogStart& start) override {
    description_.experiment = settings_.experiment_name.value_or(variable_or("MLFLOW_EXPERIMENT_NAME"));
    if (description_.experiment.empty()) {
      description_.experiment = "Default";
      description_.experiment_id = variable_or("MLFLOW_EXPERIMENT_ID");
    }
    description_.identity = cat(start.started_at, '-', xxh3(description_.name));
    description_.milliseconds = start.started_at / 1000;
    description_.parameters = start.settings;
    for (const Node& tag : settings_.tags.children) description_.tags[tag.key] = tag.text;
    can_resume_ = start.can_resume;
    thread_ = std::thread([this, history = std::make_shared<MetricsReader>(start.history)] { work(*history); });
  }

  void end(const RunOutcome& outcome) override {
    wake([&] {
      final_status_ = outcome.status == "interrupted" || outcome.status == "paused" ? "KILLED" : "FINISHED";
      if (outcome.status == "failed" || outcome.status == "diverged") final_status_ = "FAILED";
    });
    constexpr double longest_after_signal = 3;
    bool has_said_so = false;
    for (const Stopwatch waited; !has_returned_ && waited.seconds() < settings_.wait_at_end;) {
      if (!stop_signal().empty() && waited.seconds() > longest_after_signal) break;
      if (waited.seconds() > longest_after_signal && !std::exchange(has_said_so, true)) {
        log::info(place_, ": is behind; waiting up to ", settings_.wait_at_end, " s for it");
      }
      note_activity();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    cancel();
    if (!is_delivered_) {
      log::warning(place_, ": has not taken all of the run's records",
                   can_resume_ ? "; fitting the run with --resume sends the rest" : "");
    }
  }

 private:
  void wake(const auto& change) {
    const std::scoped_lock lock(mutex_);
    change();
    woken_.notify_one();
  }

  void cancel() {
    wake([&] { is_cancelled_ = true; });
    if (thread_.joinable()) thread_.join();
  }

  /// It ends early when the run does, unless that is `known` already. Returns the run's final status, if it has one.
  std::string pause(int seconds, const std::string& known) {
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, std::chrono::seconds(seconds), [&] { return is_cancelled_ || final_status_ != known; });
    return final_status_;
  }

  void work(MetricsReader& history) {
    constexpr int usual_pause = 1;
    constexpr int longest_pause = 30;
    std::optional<mlflow::Run> run;
    bool is_failing = false;
    std::string status;
    int last_tries = 3;  // A dead server should not cost every run all of wait_at_end.
    for (int seconds = 0; !is_delivered_ && !is_cancelled_ && last_tries > 0; last_tries -= status.empty() ? 0 : 1) {
      status = pause(status.empty() ? seconds : usual_pause, status);
      try {
        if (!run) run.emplace(address_, description_, is_cancelled_);
        send_new_records(history, *run);
        if (std::exchange(is_failing, false)) log::info(place_, ": has caught up");
        if (!status.empty()) run->end(status, milliseconds_now());
        is_delivered_ = !status.empty();
        seconds = usual_pause;
      } catch (const std::exception& failure) {
        run.reset();  // The server may have taken part of a request, so it is asked again what it has.
        seconds = std::clamp(2 * seconds, usual_pause, longest_pause);
        if (is_cancelled_ || std::exchange(is_failing, true)) continue;
        const bool is_explained = dynamic_cast<const Error*>(&failure) != nullptr;
        log::warning(place_, ": ", is_explained ? failure.what() : "the answer is not MLflow's",
                     "; training is not affected");
      }
    }
    has_returned_ = true;
  }

  void send_new_records(MetricsReader& history, mlflow::Run& run) {
    for (LoggedRecord record; !is_cancelled_;) {
      while (unsent_.size() < mlflow::most_metrics_a_request && history.next(record)) {
        if (!settings_.keeps(record.batch, record.values)) continue;
        for (const auto& [name, value] : record.values) {
          unsent_.push_back({keys_.of(name), value, record.batch, milliseconds_now()});
        }
      }
      const std::span some(unsent_.data(), std::min(unsent_.size(), mlflow::most_metrics_a_request));
      try {
        run.log(some);
      } catch (const mlflow::Rejection& rejection) {
        if (!std::exchange(has_rejected_, true)) {
          log::warning(place_, ": ", rejection.what(), "; such requests are left out");
        }
      }
      unsent_.erase(unsent_.begin(), unsent_.begin() + std::ssize(some));
      if (some.size() < mlflow::most_metrics_a_request) return;
    }
    throw Error(ExitCode::interrupted, "cancelled");
  }

  const MlflowLogger& settings_;
  std::string address_;
  std::string place_;
  mlflow::RunDescription description_;
  bool can_resume_ = false;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::string final_status_;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> has_returned_ = false;

  // The thread's own, until it is joined.
  mlflow::Keys keys_;
  std::vector<mlflow::Metric> unsent_;
  bool has_rejected_ = false;
  bool is_delivered_ = false;
  std::thread thread_;
};

std::shared_ptr<Logger> MlflowLogger::build(const RunInfo& run) const {
  std::string address = tracking_uri.value_or(variable_or("MLFLOW_TRACKING_URI"));
  if (!is_http_url(address)) {
    throw BadKey("tracking_uri",
                 "is not set, and MLFLOW_TRACKING_URI is no http or https address; give that of `mlflow server`");
  }
  address.erase(address.find_last_not_of('/') + 1);
  return std::make_shared<Sender>(*this, address, run.name);
}

}  // namespace

Kind mlflow_logger_kind() { return kind<MlflowLogger>(); }

}  // namespace trainctl
