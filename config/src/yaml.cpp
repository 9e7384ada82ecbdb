#include "document.hpp"
#include "secrets.hpp"
#include "text.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <deque>
#include <set>
#include <sstream>
#include <unordered_map>
#include <utility>

namespace mailroom::detail {
namespace {

constexpr std::size_t deepest = 64;

struct node {
  enum class shape { null, scalar, list, map };

  shape kind;
  int line;
  std::string text{};
  std::vector<const node*> children{}; // In a map, keys and values alternate.
};

[[noreturn]] void refuse_at(const std::string& file, int line, std::string_view why) {
  refuse("{}:{}: {}", file, line + 1, why);
}

// YAML::LoadAll is not used: at a stray comma it yields empty documents until memory runs out.
class tree_builder final : public YAML::EventHandler {
public:
  explicit tree_builder(const std::string& file) : file_{file} {}

  const std::vector<const node*>& roots() const { return top_.children; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(document_start_, mark.pos) == mark.pos)
      refuse_at(file_, mark.line, "bad YAML; remove the stray punctuation");
  }
  void OnDocumentEnd() override { anchors_.clear(); }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({node::shape::null, mark.line}, anchor);
  }
  void OnAlias(const YAML::Mark&, YAML::anchor_t anchor) override {
    open_.back()->children.push_back(anchors_.at(anchor));
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (tag.size() > 1 && tag.starts_with('!'))
      refuse_at(file_, mark.line, "YAML reads '!' as the start of a tag; put the value in quotes");
    if (tag == "?" && value.find(":\u00A0") != npos)
      refuse_at(file_, mark.line, "a no-break space follows a colon; type a plain space");
    add({node::shape::scalar, mark.line, value}, anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open_.push_back(add({node::shape::list, mark.line}, anchor));
  }
  void OnSequenceEnd() override { open_.pop_back(); }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open_.push_back(add({node::shape::map, mark.line}, anchor));
  }
  void OnMapEnd() override { open_.pop_back(); }

private:
  node* add(node made, YAML::anchor_t anchor) {
    if (open_.size() > deepest)
      refuse_at(file_, made.line, fmt::format("nesting is limited to {} levels", deepest));
    auto* added = &nodes_.emplace_back(std::move(made));
    open_.back()->children.push_back(added);
    anchors_[anchor] = added;
    return added;
  }

  const std::string& file_;
  std::deque<node> nodes_;
  node top_{node::shape::list, 0};
  std::vector<node*> open_{&top_};
  std::unordered_map<YAML::anchor_t, const node*> anchors_;
  int document_start_ = -1;
};

// Turns trees into dotted names. Aliases can repeat a tree without end, hence the budget.
class flattener {
public:
  flattener(const std::string& file, std::size_t file_size)
      : file_{file}, budget_{(1 << 20) + file_size * node_cost} {}

  document flatten(const node& root) {
    if (root.kind == node::shape::map)
      visit(root, "", root.line, 0);
    else if (root.kind != node::shape::null)
      refuse_at(file_, root.line, "expected settings; write them as `name: value`");
    return std::exchange(found_, {});
  }

private:
  using key_set = std::set<std::string_view>;
  static constexpr std::size_t node_cost = 64;

  void spend(const node& at, std::size_t bytes, std::size_t depth) {
    if (depth > deepest || node_cost + bytes > budget_)
      refuse_at(file_, at.line, "the file expands too far; use fewer aliases and shorter names");
    budget_ -= node_cost + bytes;
  }

  void visit(const node& at, const std::string& name, int line, std::size_t depth) {
    spend(at, name.size() + at.text.size(), depth);
    if (at.children.empty()) {
      found_.push_back({name, at.text, fmt::format("{}:{}", file_, line + 1), true,
                        at.kind != node::shape::scalar});
    } else if (at.kind == node::shape::list) {
      for (std::size_t index = 0; const auto* item : at.children)
        visit(*item, fmt::format("{}[{}]", name, index++), item->line, depth + 1);
    } else {
      key_set taken;
      visit_members(at, name.empty() ? name : name + ".", taken, depth + 1);
    }
  }

  // A map's own keys win over those that `<<` merges in, and earlier merges over later ones.
  void visit_members(const node& map, const std::string& prefix, key_set& taken,
                     std::size_t depth) {
    key_set own;
    std::vector<const node*> merged;
    for (std::size_t at = 0; at + 1 < map.children.size(); at += 2) {
      const auto& key = *map.children[at];
      const auto& value = *map.children[at + 1];
      spend(key, key.text.size(), depth);
      if (!key.children.empty())
        refuse_at(file_, key.line, "a name must be plain text; put quotes around {braces}");
      // YAML takes `{a:1}` for the name "a:1" with no value.
      if (value.kind == node::shape::null && key.text.find_first_of("=:") != npos)
        refuse_at(file_, key.line, "expected `name: value`, with a space after the colon");
      if (!own.insert(key.text).second)
        refuse_at(file_, key.line, quote(prefix + key.text) + " appears twice; join the two");
      if (key.text == "<<")
        merged = value.kind == node::shape::list ? value.children : std::vector{&value};
      else if (taken.insert(key.text).second)
        visit(value, prefix + key.text, key.line, depth);
    }
    for (const auto* other : merged) {
      spend(*other, 0, depth);
      if (other->kind != node::shape::map)
        refuse_at(file_, other->line, "`<<` merges maps only; give it an alias of one");
      visit_members(*other, prefix, taken, depth + 1);
    }
  }

  const std::string& file_;
  std::size_t budget_;
  document found_;
};

} // namespace

std::vector<document> parse_yaml(const std::string& text, const std::string& file) {
  tree_builder builder{file};
  try {
    // The library notices an open quote only if the input ends in the middle of a line.
    std::istringstream input{text + (text.ends_with('\n') ? "#" : "\n#")};
    for (YAML::Parser parser{input}; parser.HandleNextDocument(builder);)
      continue;
  } catch (const YAML::Exception& failure) {
    if (failure.msg == YAML::ErrorMsg::EOF_IN_SCALAR)
      refuse("{}: a quote is still open at the end; close it", file);
    // After a colon the library repeats input, which may be part of a secret.
    refuse_at(file, failure.mark.line,
              fmt::format("bad YAML ({}); write `name: value`, indent with spaces and not tabs, "
                          "and put quotes around a value such as \"memory:\"",
                          failure.msg.substr(0, failure.msg.find(':'))));
  }
  flattener names{file, text.size()};
  std::vector<document> documents;
  for (const auto* root : builder.roots())
    documents.push_back(names.flatten(*root));
  return documents;
}

} // namespace mailroom::detail
