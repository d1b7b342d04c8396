# A test jobs.NAME for each test_NAME.py. The Python needs what tests/requirements.txt lists.
find_program(FLOWRUN_PYTHON python3 HINTS ${PROJECT_BINARY_DIR}/venv/bin)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "jobs.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${FLOWRUN_PYTHON} -B -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT FLOWRUN=${PROJECT_BINARY_DIR}/bin/flowrun)
endforeach()
