# Lets `target` include `name`, which has `EmbeddedFile{"/path", {"bytes", size}},` for each file
# under `folder`. It is written while configuring, because clang-tidy runs before any build; a file
# that is added, removed or edited makes the next build configure again.
function(lathe_embed_folder target folder name)
  file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*)
  list(FILTER paths EXCLUDE REGEX "(^|/)[.#]|~$")  # what editors leave behind
  set(entries "")
  foreach(path IN LISTS paths)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${path})
    file(SIZE ${folder}/${path} size)
    file(READ ${folder}/${path} hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
    string(APPEND entries "EmbeddedFile{\"/${path}\", {\"${bytes}\", ${size}}},\n")
  endforeach()

  # Unlike file(WRITE), this leaves an unchanged file alone, so that nothing is compiled again.
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  file(CONFIGURE OUTPUT ${generated}/${name} CONTENT "@entries@" @ONLY)
  target_include_directories(${target} PRIVATE ${generated})
endfunction()
