# Each fuzz_NAME.c is a libFuzzer program, with its seeds in seeds/NAME and its dictionary in words/NAME.
file(GLOB support CONFIGURE_DEPENDS support/*.c)
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
include_directories(.)

if(NOT FUZZ)
  # Never built: it tells clang-tidy and editors how these files are compiled.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${support} ${targets})
  target_link_libraries(fuzz_sources PRIVATE product)
  return()
endif()

# Instrumenting takes long, so the folders that no fuzzer reaches are left out.
get_target_property(sources product SOURCES)
list(FILTER sources EXCLUDE REGEX "(^|/)src/(cli|controller|cdi_server)/")
set_target_properties(product PROPERTIES SOURCES "${sources}")
target_compile_options(product PUBLIC -fsanitize=fuzzer-no-link)

add_library(fuzz_support STATIC ${support})
target_link_libraries(fuzz_support PUBLIC product)
add_custom_target(fuzzers)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
