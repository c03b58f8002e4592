#include "remote/mlflow_client.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "remote/http.h"

namespace trainctl::mlflow {
namespace {

using nlohmann::json;

constexpr std::string_view identity_tag = "trainctl.run";

std::string text_of(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

/// MLflow takes few characters in a key, and none that would not do as a relative path.
std::string as_key(std::string_view name) {
  constexpr std::size_t longest = 250;
  std::string key;
  while (!name.empty() && key.size() + 4 <= longest) {
    utf8proc_int32_t code = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &code);
    const std::string_view character = name.substr(0, static_cast<std::size_t>(std::max<utf8proc_ssize_t>(length, 1)));
    name.remove_prefix(character.size());
    const char category = length > 0 ? *utf8proc_category_string(code) : 'C';
    const bool is_inside_part = !key.empty() && key.back() != '/';
    const bool is_allowed = category == 'L' || category == 'N' || character == "-" || character == " " ||
                            (is_inside_part && (character == "." || character == "/"));
    key += is_allowed ? character : "_";
  }
  if (key.ends_with('/')) key.back() = '_';
  return key;
}

std::string as_value(const std::string& text) {
  constexpr std::size_t longest = 500;  // What servers before 2.8 take.
  return text.size() <= longest ? text : text.substr(0, longest - 6) + "...";
}

std::string member_text(const json& members, const char* name) {
  return members.contains(name) && members.at(name).is_string() ? members.at(name).get<std::string>() : "";
}

/// MLflow's API explains itself in JSON, but its checks of hosts and of permissions do so in a line of plain text.
std::string reason_in(const HttpAnswer& answer, const json& members) {
  for (const char* name : {"message", "detail", "error_code"}) {
    if (std::string text = member_text(members, name); !text.empty()) return text;
  }
  const std::string_view body = trim(answer.body);
  const bool is_web_page = body.starts_with('<');
  return is_web_page ? "" : std::string(body);
}

/// The API may write a 64-bit number as text.
std::int64_t count_of(const json& value) {
  return value.is_string() ? std::stoll(value.get<std::string>()) : value.get<std::int64_t>();
}

}  // namespace

const std::string& Keys::of(const std::string& name) {
  const auto [entry, is_new] = by_name_.try_emplace(name);
  if (is_new) {
    entry->second = as_key(name);
    for (int number = 2; !taken_.insert(entry->second).second; ++number) entry->second = cat(as_key(name), '_', number);
  }
  return entry->second;
}

struct Run::Answer {
  json body;
  bool is_expected_error = false;
};

Run::Answer Run::ask(const std::string& endpoint, const std::string& body, std::string_view expected_error) const {
  HttpRequest request{.url = cat(address_, "/api/2.0/mlflow/", endpoint),
                      .user = variable_or("MLFLOW_TRACKING_USERNAME"),
                      .password = variable_or("MLFLOW_TRACKING_PASSWORD")};
  // As in MLflow's own client, a name with a password comes before a token.
  if (request.user.empty() || request.password.empty()) request.token = variable_or("MLFLOW_TRACKING_TOKEN");
  const HttpAnswer answer = exchange_json(request, body, is_cancelled_);
  const json members = json::parse(answer.body, nullptr, false);
  if (answer.status == 200 && members.is_object()) return {members};
  const std::string code = member_text(members, "error_code");
  if (!code.empty() && code == expected_error) return {members, true};
  std::string message = cat("the server answered ", answer.status);
  const std::string reason = reason_in(answer, members);
  if (!reason.empty()) message += ": " + in_quotes(as_value(reason));
  if (answer.status == 401 || answer.status == 403) {
    throw Error(ExitCode::environment, message,
                "; set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, if it wants "
                "credentials");
  }
  if (code == "INVALID_PARAMETER_VALUE") throw Rejection(message);
  throw Error(ExitCode::environment, message, members.is_object() ? "" : ", and not as MLflow does");
}

std::string Run::find_experiment(const std::string& name) const {
  const std::string query = "experiments/get-by-name?experiment_name=" + url_escaped(name);
  Answer found = ask(query, "", "RESOURCE_DOES_NOT_EXIST");
  if (found.is_expected_error) {
    ask("experiments/create", text_of({{"name", name}}),
        "RESOURCE_ALREADY_EXISTS");  // Another run may be making it too.
    found = ask(query, "");
  }
  return found.body.at("experiment").at("experiment_id");
}

Run::Run(std::string address, const RunDescription& description, const std::atomic<bool>& is_cancelled)
    : address_(std::move(address)), is_cancelled_(is_cancelled) {
  const std::string experiment =
      description.experiment_id.empty() ? find_experiment(description.experiment) : description.experiment_id;
  const json search = {{"experiment_ids", {experiment}},
                       {"filter", cat("tags.`", identity_tag, "` = '", description.identity, "'")}};
  json runs = ask("runs/search", text_of(search)).body.value("runs", json::array());
  if (runs.empty()) {
    const json wanted = {{"experiment_id", experiment},
                         {"run_name", as_value(description.name)},
                         {"start_time", description.milliseconds},
                         {"tags", json::array({{{"key", identity_tag}, {"value", description.identity}}})}};
    runs.push_back(ask("runs/create", text_of(wanted)).body.at("run"));
  }
  id_ = runs[0].at("info").at("run_id");
  ask("runs/update", text_of({{"run_id", id_}, {"status", "RUNNING"}}));

  const json data = runs[0].value("data", json::object());
  for (const json& metric : data.value("metrics", json::array())) {
    last_steps_[metric.at("key")] = count_of(metric.value("step", json(0)));
  }

  Texts stored;
  for (const json& parameter : data.value("params", json::array())) {
    stored[parameter.at("key")] = parameter.value("value", "");
  }
  Texts parameters;
  Texts tags;
  Keys parameter_keys;
  Keys tag_keys;
  for (const auto& [name, value] : description.tags) tags[tag_keys.of(name)] = value;
  for (const auto& [name, value] : description.parameters) {
    // A parameter cannot be changed, though a key can be on a resume.
    const auto old = stored.find(parameter_keys.of(name));
    if (old == stored.end()) {
      parameters[parameter_keys.of(name)] = value;
    } else if (text_of(old->second) != text_of(as_value(value))) {
      tags[tag_keys.of("trainctl.changed." + name)] = value;
    }
  }
  log_texts("params", parameters);
  log_texts("tags", tags);
}

void Run::log_texts(const char* kind, const Texts& texts) const {
  constexpr std::size_t most_a_request = 100;
  json items = json::array();
  for (std::size_t left = texts.size(); const auto& [key, value] : texts) {
    items.push_back({{"key", key}, {"value", as_value(value)}});
    if (--left == 0 || items.size() == most_a_request) {
      ask("runs/log-batch", text_of({{"run_id", id_}, {kind, std::exchange(items, json::array())}}));
    }
  }
}

void Run::log(std::span<const Metric> metrics) {
  std::map<std::string, std::int64_t> steps = last_steps_;
  json items = json::array();
  for (const Metric& metric : metrics) {
    const auto [last, is_new] = steps.try_emplace(metric.key, metric.step);
    if (!is_new && metric.step <= last->second) continue;
    last->second = metric.step;
    items.push_back({{"key", last->first},
                     {"value", std::isfinite(metric.value) ? json(metric.value) : json("NaN")},
                     {"timestamp", metric.milliseconds},
                     {"step", metric.step}});
  }
  if (!items.empty()) ask("runs/log-batch", text_of({{"run_id", id_}, {"metrics", items}}));
  last_steps_ = std::move(steps);
}

void Run::end(std::string_view status, std::int64_t milliseconds) const {
  ask("runs/update", text_of({{"run_id", id_}, {"status", status}, {"end_time", milliseconds}}));
}

}  // namespace trainctl::mlflow
