// The program behind test_jinja.py, test_chat_templates.py and test_offsets.py. It answers each line of JSON with
// another.

#include <iostream>
#include <thread>

#include "base/error.h"
#include "text/chat/chat_template.h"
#include "text/jinja/json_values.h"
#include "text/jinja/template.h"
#include "text/tokenizer/tokenizer_sources.h"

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

/// Each text is also framed, alone and with the text before it.
OrderedJson tokenise(const OrderedJson& request) {
  constexpr std::int64_t any_length = std::int64_t{1} << 40;
  const TokenizerPtr tokenizer = load_tokenizer(request.at("tokenizer"));
  OrderedJson results = OrderedJson::array();
  TokenIds previous;
  for (const OrderedJson& given : request.at("texts")) {
    const auto text = given.get<std::string>();
    const TokenIds ids = tokenizer->encode(text);
    const AlignedTokens aligned = tokenizer->encode_aligned(text);
    OrderedJson spans = OrderedJson::array();
    for (const TextSpan& span : aligned.spans) spans.push_back({span.begin, span.end});
    const FramedText pair = tokenizer->frame({previous, ids}, any_length);
    results.push_back({{"plain_ids", ids},
                       {"ids", aligned.ids},
                       {"spans", spans},
                       {"words", aligned.words},
                       {"framed", tokenizer->frame({ids}, any_length).ids},
                       {"pair", pair.ids},
                       {"pair_types", pair.types}});
    previous = ids;
  }
  return results;
}

OrderedJson answer_to(const OrderedJson& request) {
  if (request.contains("texts")) return tokenise(request);
  return request.contains("source") ? render_source(request) : apply_template(request);
}

}  // namespace
}  // namespace trainctl

int main() {
  using namespace trainctl;
  for (std::string line; std::getline(std::cin, line);) {
    const OrderedJson request = OrderedJson::parse(line);
    std::cout << compact_json(result_or_error([&] { return answer_to(request); })) << '\n';
  }
}
