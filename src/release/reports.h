#pragma once

#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "release/layout.h"
#include "release/release.h"

namespace lathe::release {

// Of any version. Throws for one that is damaged.
bool is_gate_report(const MappedFile& file);

// Adds each file or folder to the layout. NAME.json and NAME.html bring each other, and NAME both.
std::vector<Report> read_reports(const std::vector<std::string>& paths, Layout& layout);

// Finds, by their hashes, which of the release's files each gate report is about.
void match_reports(Release& release);

}  // namespace lathe::release
