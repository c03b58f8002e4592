// The program behind test_jinja.py and test_chat_templates.py. It answers each line of JSON with another.

#include <iostream>
#include <thread>

#include "base/error.h"
#include "text/chat_template.h"
#include "text/jinja/json_values.h"
#include "text/jinja/template.h"

namespace trainctl {
namespace {

OrderedJson result_or_error(const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    const bool has_place = dynamic_cast<const BadValue*>(&error) == nullptr;
    return {{"error", error.what()}, {"code", has_place ? OrderedJson(static_cast<int>(error.code())) : OrderedJson()}};
  }
}

/// Once for each set of variables.
OrderedJson render_source(const OrderedJson& request) {
  std::optional<jinja::Template> source;
  OrderedJson results = OrderedJson::array();
  for (const OrderedJson& given : request.at("variables")) {
    results.push_back(result_or_error([&] {
      if (!source) source.emplace(request.at("source").get<std::string>());
      jinja::Variables variables;
      for (const auto& [name, value] : given.items()) variables[name] = jinja::from_json(value);
      return OrderedJson(source->render(variables).text.view());
    }));
  }
  return results;
}

OrderedJson apply_to(const ChatTemplate& chat_template, const OrderedJson& request) {
  const Conversation conversation{.messages = request.at("messages"),
                                  .tools = request.value("tools", OrderedJson()),
                                  .variables = request.value("variables", OrderedJson::object())};
  const auto encode = [&] {
    const LearntTokens tokens = chat_template.encode(conversation, request.value("first_learnt", std::size_t{0}));
    return OrderedJson{{"ids", tokens.ids},
                       {"mask", std::vector<int>(tokens.is_learnt.begin(), tokens.is_learnt.end())}};
  };
  return {{"text", result_or_error([&] { return chat_template.render(conversation, false); })},
          {"prompt_text", result_or_error([&] { return chat_template.render(conversation, true); })},
          {"prompt", result_or_error([&] { return chat_template.prompt(conversation); })},
          {"encoded", result_or_error(encode)}};
}

/// Null if there is no template. Two threads share the template and the conversations.
OrderedJson apply_template(const OrderedJson& request) {
  const auto tokenizer = std::make_shared<Tokenizer>(request.at("files").get<Assets>(), "the-model");
  if (!ChatTemplate::exists_in(*tokenizer)) return nullptr;
  const ChatTemplate chat_template(tokenizer, "the-model");
  const OrderedJson& conversations = request.at("conversations");
  std::vector<OrderedJson> results(conversations.size());
  const auto work = [&](std::size_t first) {
    for (std::size_t at = first; at < results.size(); at += 2) results[at] = apply_to(chat_template, conversations[at]);
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  const std::optional<TokenId> end = chat_template.end_of_turn();
  return {{"end_of_turn", end ? OrderedJson(*end) : OrderedJson()}, {"results", results}};
}

}  // namespace
}  // namespace trainctl

int main() {
  using namespace trainctl;
  for (std::string line; std::getline(std::cin, line);) {
    const OrderedJson request = OrderedJson::parse(line);
    const auto answer = [&] { return request.contains("source") ? render_source(request) : apply_template(request); };
    std::cout << compact_json(result_or_error(answer)) << '\n';
  }
}
