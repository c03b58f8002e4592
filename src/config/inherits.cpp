#include "config/inherits.h"

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/log.h"
#include "config/layers.h"
#include "config/yaml_reader.h"

namespace trainctl {
namespace {

constexpr std::size_t longest_chain = 32;
constexpr std::size_t most_requests = 200;

/// One file named by one `inherits`, and the key path to take from it.
struct Request {
  std::vector<std::string> path;
  Node file;
};

/// Removes every `inherits`, and lists them from the lowest precedence to the highest. False if nothing else is left.
bool take_requests(Node& mapping, std::vector<std::string>& path, std::vector<Request>& requests) {
  if (!mapping.is(Node::Kind::mapping) || mapping.children.empty()) return true;
  if (const Node* inherits = mapping.find("inherits")) {
    for (const Node& file : inherits->is(Node::Kind::list) ? inherits->children : std::vector{*inherits}) {
      requests.push_back({path, file});
    }
    mapping.erase("inherits");
  }
  for (auto child = mapping.children.begin(); child != mapping.children.end();) {
    path.push_back(child->key);
    child = take_requests(*child, path, requests) ? child + 1 : mapping.children.erase(child);
    path.pop_back();
  }
  return !mapping.children.empty();
}

/// `recipe` with nothing but the way to `path` and what lies under it.
std::optional<Node> branch(const Node& recipe, std::span<const std::string> path) {
  if (path.empty()) return recipe;
  const Node* child = recipe.find(path[0]);
  const auto below = child != nullptr ? branch(*child, path.subspan(1)) : std::nullopt;
  if (!below) return std::nullopt;
  Node mapping = Node::of(Node::Kind::mapping, recipe.origin);
  mapping.set(path[0], *below);
  return mapping;
}

class Loader {
 public:
  Loader(const Kind& root, Problems& problems) : root_(root), problems_(problems) {}

  const Node& load(const fs::path& path) {
    const fs::path identity = identity_of(path);
    if (const auto known = loaded_.find(identity); known != loaded_.end()) return known->second;
    Node own = read_yaml_file(path, problems_);
    std::vector<Request> requests;
    std::vector<std::string> key_path;
    take_requests(own, key_path, requests);
    requests_ += requests.size();
    if (requests_ > most_requests && !requests.empty()) {
      throw Error(ExitCode::bad_recipe, path, ": brings the recipe above ", most_requests,
                  " inherited files; join some of them");
    }
    canonicalize(own, root_, "", problems_);

    Node recipe = Node::of(Node::Kind::mapping);
    for (const Request& request : requests) {
      chain_.push_back({identity, request.file.origin});
      try {
        recipe = lay_over(recipe, inherited(request, path.parent_path()), root_, Layering::inheriting);
      } catch (const Error& error) {
        problems_.add(request.file.origin, dotted(join(request.path, "."), "inherits"), error.what());
        problems_.note_unread_file();
      }
      chain_.pop_back();
    }
    loaded_[identity] = lay_over(std::move(recipe), std::move(own), root_, Layering::inheriting);
    return loaded_.at(identity);
  }

 private:
  struct Link {
    fs::path file;
    Origin inherits;
  };

  static fs::path identity_of(const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(path, error);
    return error ? path : real;
  }

  Node inherited(const Request& request, const fs::path& folder) {
    const fs::path parent = folder / Codec<fs::path>::read(request.file);
    if (const auto start = std::ranges::find(chain_, identity_of(parent), &Link::file); start != chain_.end()) {
      std::vector<std::string> places;
      for (auto link = start; link != chain_.end(); ++link) places.push_back(link->inherits.str());
      throw BadValue("these inherit in a cycle: ", join(places, " -> "), " -> ", parent, "; remove one of them");
    }
    if (chain_.size() > longest_chain) {
      throw BadValue("more than ", longest_chain, " files inherit in a chain; shorten it");
    }
    if (auto taken = branch(load(parent), request.path)) return std::move(*taken);
    log::warning(request.file.origin.str(), ": ", parent, " has no ", join(request.path, "."),
                 ", so nothing is inherited here");
    return {};
  }

  const Kind& root_;
  Problems& problems_;
  std::vector<Link> chain_;
  std::size_t requests_ = 0;
  std::map<fs::path, Node> loaded_;
};

}  // namespace

Node load_with_inherited(const fs::path& path, const Kind& root, Problems& problems) {
  return Loader(root, problems).load(path);
}

}  // namespace trainctl
