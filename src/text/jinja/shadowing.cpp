#include <iterator>
#include <unordered_set>

#include "text/jinja/syntax.h"

namespace lathe::jinja {
namespace {

// The names that one scope uses, leaving out the scopes within it.
class ScopeSurvey {
 public:
  explicit ScopeSurvey(const ScopeSurvey* outer) : outer_(outer) {}

  void settle(Body& body) {
    survey(body, false);
    for (Statement* statement : inner_) {
      ScopeSurvey inside(this);
      if (statement->kind == Statement::Kind::kFor) inside.use(*statement->target);
      for (const Expression& parameter : statement->parameters) inside.use(parameter);
      inside.settle(statement->body);
      ScopeSurvey(this).settle(statement->otherwise);
    }
    body.insert(body.begin(), std::make_move_iterator(hiding_.begin()),
                std::make_move_iterator(hiding_.end()));
  }

 private:
  void survey(Body& body, bool conditional) {
    for (Statement& statement : body) {
      use(statement.value);
      for (const Expression& filter : statement.filters) use(filter);
      if (statement.kind == Statement::Kind::kIf) {
        survey(statement.body, true);
        survey(statement.otherwise, true);
        continue;
      }
      if (statement.target && statement.kind != Statement::Kind::kFor) {
        set(*statement.target, conditional);
      }
      if (!statement.body.empty() || !statement.otherwise.empty()) inner_.push_back(&statement);
    }
  }

  void use(const Expression& expression) {
    if (expression.kind == Expression::Kind::kName) used_.insert(expression.name.view());
    for (const Expression& part : expression.parts) use(part);
  }

  void set(const Expression& target, bool conditional) {
    if (target.kind == Expression::Kind::kTuple) {
      for (const Expression& part : target.parts) set(part, conditional);
      return;
    }
    if (target.kind == Expression::Kind::kName && !conditional && !knows(target.name.view())) {
      Statement hide{Statement::Kind::kSet, target.line, {}, target};
      hide.value.value = Undefined{target.name};
      hiding_.push_back(std::move(hide));
    }
    use(target);
  }

  bool knows(std::string_view name) const {
    return used_.contains(name) || (outer_ != nullptr && outer_->knows(name));
  }

  const ScopeSurvey* outer_;
  std::unordered_set<std::string_view> used_;
  std::vector<Statement*> inner_;
  Body hiding_;
};

}  // namespace

void hide_shadowed_variables(Body& program) { ScopeSurvey(nullptr).settle(program); }

}  // namespace lathe::jinja
