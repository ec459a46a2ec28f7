#include "tools/evaluate/vision/scoring/statements.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/strings.h"

namespace lathe::vision_suite {
namespace {

double amount(const std::string& value) { return std::strtod(value.c_str(), nullptr); }

}  // namespace

void Statements::add(size_t field, const std::string& value, Weight weight) {
  std::vector<Statement>& said = said_[field];
  const bool rounds_the_last = !said.empty() && weight >= Weight::kProse &&
                               contains(said.back().value, '.') &&
                               std::round(amount(said.back().value)) == amount(value);
  if (rounds_the_last) said.pop_back();
  if (weight >= Weight::kEstimate)
    std::erase_if(said, [weight](const Statement& earlier) { return earlier.weight < weight; });
  // A few conflict as well as many, and a model that loops gives thousands.
  constexpr int kMostOfAWeight = 20;
  const auto is_alike = [weight](const Statement& other) { return other.weight == weight; };
  const auto is_same = [&](const Statement& other) {
    return is_alike(other) && other.value == value && weight != Weight::kPart;
  };
  if (std::ranges::count_if(said, is_alike) < kMostOfAWeight && std::ranges::none_of(said, is_same))
    said.push_back({value, weight});
}

void Statements::hold(size_t field) {
  for (const std::string& value : answers(field)) add(field, value, Weight::kProse);
}

Claims Statements::with_weight(size_t field, Weight least, Weight most) const {
  Claims values;
  for (const Statement& statement : said_[field]) {
    if (statement.weight >= least && statement.weight <= most) values.push_back(statement.value);
  }
  return values;
}

Claims Statements::answers(size_t field) const {
  Claims whole = with_weight(field, Weight::kProse, Weight::kPlain);
  if (whole.empty()) whole = with_weight(field, Weight::kLoose, Weight::kLoose);
  const Claims parts = with_weight(field, Weight::kPart, Weight::kPart);
  // To add up several parts would be to do the model's work, and none in one place is not none.
  if (whole.empty()) return parts.size() == 1 && parts[0] != "0" ? parts : whole;
  for (const std::string& part : parts) {
    if (amount(part) > amount(whole[0])) whole.push_back(part);
  }
  return whole;
}

bool Statements::is_total(const std::string& value) const {
  double sum = 0;
  size_t answered = 0;
  for (size_t field = 0; field < fields_.size(); ++field) {
    if (fields_[field].kind == Field::Kind::kSwitch) return false;
    const Claims given = answers(field);
    if (given.empty()) continue;
    sum += amount(given[0]);
    ++answered;
  }
  return answered > 2 && answered + 1 >= fields_.size() && std::abs(amount(value) - sum) <= sum / 4;
}

}  // namespace lathe::vision_suite
