#pragma once

#include <span>
#include <string_view>

#include "hub/cache.h"
#include "hub/remote.h"

namespace lathe::hub {

// Puts `files`, in order, into the snapshot of the remote's commit, fetching only the bytes that
// the cache lacks. A file appears there only once its checksum is right.
void download(RemoteRepo& remote, std::span<const RemoteFile> files, const CachedRepo& cache,
              std::string_view name);

// Throws unless the disk has room for those that are not there yet.
void require_space(const RemoteRepo& remote, std::span<const RemoteFile> files,
                   const CachedRepo& cache, std::string_view name);

}  // namespace lathe::hub
