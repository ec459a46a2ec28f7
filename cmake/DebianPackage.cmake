# `cpack` in the build folder leaves the packages in packages/.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The lathe authors" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "serves language and vision models on CPUs and NVIDIA GPUs")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
# Whatever the builder's umask.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_COMPONENTS_ALL lathe)
set(CPACK_DEBIAN_LATHE_PACKAGE_NAME lathe)
set(CPACK_DEBIAN_LATHE_PACKAGE_DEPENDS "ca-certificates, fonts-dejavu-core")
set(CPACK_DEBIAN_LATHE_DESCRIPTION
    "It runs GGUF files and Hugging Face folders behind OpenAI's, Anthropic's and
Ollama's APIs, and converts, quantises and checks them.")
file(GLOB CPACK_DEBIAN_LATHE_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/*)

# A package of its own, so that a single machine needs no Open MPI.
if(TARGET lathe_mpi)
  list(APPEND CPACK_COMPONENTS_ALL mpi)
  set(CPACK_DEBIAN_LATHE_PACKAGE_SUGGESTS lathe-mpi)
  set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "lathe (= ${PROJECT_VERSION}), openmpi-bin")
  set(CPACK_DEBIAN_MPI_DESCRIPTION
      "This module lets mpirun share a model's layers among several machines.")
endif()

include(CPack)
