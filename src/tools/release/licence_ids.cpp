#include "tools/release/licence_ids.h"

#include "base/ascii.h"
#include "base/strings.h"

namespace lathe::release {
namespace {

// One that the hub adds later is still published, as "other" with its name.
constexpr std::string_view kHubLicences =
    "afl-3.0 agpl-3.0 apache-2.0 apple-amlr apple-ascl artistic-2.0 bigcode-openrail-m"
    " bigscience-bloom-rail-1.0 bigscience-openrail-m bsd bsd-2-clause bsd-3-clause"
    " bsd-3-clause-clear bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0"
    " cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0"
    " cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0"
    " cdla-permissive-2.0 cdla-sharing-1.0 creativeml-openrail-m deepfloyd-if-license ecl-2.0"
    " epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 eupl-1.2 fair-noncommercial-research-license gemma gfdl"
    " gpl gpl-2.0 gpl-3.0 h-research intel-research isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2"
    " llama3 llama3.1 llama3.2 llama3.3 llama4 lppl-1.3c mit mpl-2.0 ms-pl ncsa odbl odc-by"
    " ofl-1.1 openmdw-1.0 openrail openrail++ osl-3.0 pddl postgresql unlicense wtfpl zlib";

// What the hub accepts as `license_name`: "Modified MIT" becomes "modified-mit".
std::string licence_slug(std::string_view text) {
  std::string slug;
  for (const char c : ascii::lower_case(text)) {
    if (ascii::is_letter_or_digit(c) || c == '.') {
      slug += c;
    } else if (!slug.empty() && !slug.ends_with('-')) {
      slug += '-';
    }
  }
  if (slug.ends_with('-')) slug.pop_back();
  return slug;
}

}  // namespace

bool is_hub_licence(std::string_view id) { return is_in_list(id, kHubLicences); }

void add_declared_id(std::string_view id, std::string_view name, std::set<std::string>& ids) {
  const std::string slug =
      is_hub_licence(ascii::lower_case(id)) ? ascii::lower_case(id) : licence_slug(id);
  if (slug.empty() || slug == "unknown" || slug == "null") return;
  // "other" with the name "mit" is not a claim to be under the MIT licence as it stands.
  const std::string own = slug == kOtherLicence ? licence_slug(name) : "";
  ids.insert(own.empty() || is_hub_licence(own) ? slug : own);
}

}  // namespace lathe::release
