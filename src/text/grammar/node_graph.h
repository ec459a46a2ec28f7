#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/combinators.h"

namespace lathe::grammar {

// Nodes under construction, which may call one another in cycles.
class NodeGraph {
 public:
  explicit NodeGraph(Budget& budget) : budget_(budget) {}

  Choice& root() const { return *root_; }

  template <class Kind, class... Arguments>
  Kind* add(Arguments&&... arguments) {
    budget_.spend(16);
    auto node = std::make_shared<Kind>(std::forward<Arguments>(arguments)...);
    node->nesting = kNever;
    nodes_.push_back(node);
    return node.get();
  }

  // Lowers each node's nesting until none changes. One that needs itself is left at `kNever`.
  void measure() {
    for (bool changed = true; changed;) {
      changed = false;
      budget_.spend(nodes_.size() / 8);
      for (size_t index = nodes_.size(); index-- > 0;) {
        auto& node = *nodes_[index];
        if (node.nesting == 0) continue;
        const uint32_t nesting = node.least_nesting();
        changed = std::exchange(node.nesting, nesting) != nesting || changed;
      }
    }
    root_->nesting = root_->least_nesting();
  }

  // The root, which then owns all the others.
  std::shared_ptr<const Node> finish() {
    root_->owned.assign(nodes_.begin(), nodes_.end());
    root_->steps = budget_.spent();
    return root_;
  }

 private:
  Budget& budget_;
  std::shared_ptr<Choice> root_ = std::make_shared<Choice>();
  std::vector<std::shared_ptr<Node>> nodes_;
};

}  // namespace lathe::grammar
