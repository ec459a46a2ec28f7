# The folders are fixed, because the program looks for its modules in ../lib/lathe/.
# The components `lathe` and `mpi` are also the Debian packages, to which EXCLUDE_FROM_ALL keeps a file.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME lathe)

install(TARGETS lathe DESTINATION bin)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(lathe-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(packaging/lathe.pc.in lathe.pc @ONLY)
install(TARGETS lathe_library EXPORT lathe DESTINATION lib)
install(FILES src/api/lathe.h DESTINATION include)
install(EXPORT lathe NAMESPACE lathe:: FILE lathe-config.cmake DESTINATION lib/cmake/lathe)
install(FILES ${PROJECT_BINARY_DIR}/lathe-config-version.cmake DESTINATION lib/cmake/lathe)
install(FILES ${PROJECT_BINARY_DIR}/lathe.pc DESTINATION lib/pkgconfig)

# What the Python package holds beside its modules. A wheel cannot hold links.
set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS lathe DESTINATION bin ${in_wheel})
install(FILES $<TARGET_FILE:lathe_library> DESTINATION lib RENAME liblathe.so ${in_wheel})

if(TARGET lathe_cuda)
  install(FILES ${PROJECT_BINARY_DIR}/lathe-cuda.so DESTINATION lib/lathe)
  install(FILES ${PROJECT_BINARY_DIR}/lathe-cuda.so DESTINATION lib/lathe ${in_wheel})
endif()
if(TARGET lathe_mpi)
  install(TARGETS lathe_mpi DESTINATION lib/lathe COMPONENT mpi)
  install(FILES LICENSE DESTINATION share/doc/lathe-mpi RENAME copyright COMPONENT mpi
          EXCLUDE_FROM_ALL)
endif()

install(FILES packaging/completion/lathe.bash DESTINATION share/bash-completion/completions
        RENAME lathe)
install(FILES packaging/completion/lathe.fish DESTINATION share/fish/vendor_completions.d)
# Debian's zsh reads site-functions only under /usr/local.
install(FILES packaging/completion/lathe.zsh DESTINATION share/zsh/site-functions RENAME _lathe
        COMPONENT zsh)
install(FILES packaging/completion/lathe.zsh DESTINATION share/zsh/vendor-completions RENAME _lathe
        EXCLUDE_FROM_ALL)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  install(FILES packaging/systemd/lathe.service DESTINATION lib/systemd/system)
  install(FILES packaging/systemd/lathe.env DESTINATION share/lathe)
endif()

install(FILES LICENSE README.md DESTINATION share/doc/lathe)
install(DIRECTORY docs examples DESTINATION share/doc/lathe PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE DESTINATION share/doc/lathe RENAME copyright EXCLUDE_FROM_ALL)
# These are compiled into the program, and ask that their notices go with it.
foreach(package libcli11-dev libjs-highlight.js libjs-markdown-it nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/lathe/licenses
          RENAME ${package} OPTIONAL)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/lathe/licenses
          RENAME ${package} OPTIONAL ${in_wheel})
endforeach()
