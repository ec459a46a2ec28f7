#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "text/grammar/exclusions.h"
#include "text/grammar/strings.h"

namespace lathe::grammar {

// The keys that an object may have beside those that its schemas name.
struct FurtherKeys {
  std::shared_ptr<const StringReader> reader{};
  std::vector<AllOf> values{};  // by the label of the key; empty if there may be no such key
  bool may_run_out = false;
  bool suffice = true;  // for `minProperties`
};

// Works out what `additionalProperties`, `patternProperties` and `propertyNames` ask of keys. It
// throws a `Fault` if that cannot be enforced.
class ObjectKeys {
 public:
  ObjectKeys(Exclusions& exclusions, Budget& budget) : exclusions_(exclusions), budget_(budget) {}

  // Of the value of a member that the rules name.
  AllOf schemas_under(const Rules& rules, const std::string& name);
  // `writable`, which must stay where it is, has the keys that the notation can spell.
  FurtherKeys further(const Rules& rules, const Dfa& writable, StringReader::Escapes escapes);

 private:
  std::vector<const Rules*> kinds_of_name(const Rules& rules);
  Dfa allowed_names(const Rules& rules, Counts& length);
  Dfa labelled_by_patterns(const Rules& rules, Dfa keys);
  std::vector<AllOf> number_labels(const Rules& rules, Dfa& keys);

  Exclusions& exclusions_;
  Budget& budget_;
  std::map<const Dfa*, std::shared_ptr<const StringReader>> readers_;  // of any writable key
};

}  // namespace lathe::grammar
