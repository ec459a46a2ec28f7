file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lathe_cluster STATIC ${sources})
target_link_libraries(lathe_cluster PUBLIC lathe_engine ${CMAKE_DL_LIBS})

# Only this module links MPI, so the program starts on a machine that has none.
if(LATHE_MPI)
  pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
endif()
if(LATHE_MPI AND openmpi_FOUND)
  add_library(lathe_mpi MODULE mpi/mpi_transport.cpp)
  target_include_directories(lathe_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(lathe_mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(lathe_mpi PRIVATE PkgConfig::openmpi)
  set_target_properties(lathe_mpi PROPERTIES PREFIX "" OUTPUT_NAME lathe-mpi
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(lathe_cluster lathe_mpi)
endif()
