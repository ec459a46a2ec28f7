#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "cluster/transport.h"

// What mpirun did to this process.
namespace lathe::cluster {

// 1 without a launcher.
size_t launched_ranks();
std::string host_name();

// Unless it is told otherwise, mpirun binds each rank to one core or one socket. This gives the
// process the launcher's CPUs in that case. Call it before any thread starts.
void undo_default_binding();

// When a rank fails, mpirun waits for every host's daemon to answer, which one that is cut off
// never does. This ends mpirun, or this host's daemon, if it is still there in three seconds.
void limit_launchers_wait();

// Loads the MPI module and joins the job. Throws if there is no module.
std::unique_ptr<Transport> open_mpi();

}  // namespace lathe::cluster
