#include "models/trip.h"

#include <algorithm>
#include <utility>

namespace lathe {

void Trip::select(std::vector<uint32_t> chosen) {
  sources = std::move(chosen);
  rows.clear();
  places.clear();
  for (const uint32_t source : sources) {
    rows.push_back(pass.rows.at(source));
    places.push_back(pass_places[source]);
  }
  picks.assign(sources.size(), {});
  x.count = sources.size();
}

void Trip::keep_wanted(std::initializer_list<Rows*> beside) {
  size_t kept = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool is_read = rows[row].readout != Readout::kNone || rows[row].probe != Row::kNoProbe;
    if (!is_read && pass.at_last_loop(rows[row])) continue;
    if (kept != row) {
      sources[kept] = sources[row];
      rows[kept] = rows[row];
      places[kept] = places[row];
      picks[kept] = std::move(picks[row]);
      std::copy_n(x[row], x.width, x[kept]);
      for (const Rows* other : beside) std::copy_n((*other)[row], other->width, (*other)[kept]);
    }
    ++kept;
  }
  sources.resize(kept);
  rows.resize(kept);
  places.resize(kept);
  picks.resize(kept);
  x.count = kept;
  for (Rows* other : beside) other->count = kept;
}

}  // namespace lathe
