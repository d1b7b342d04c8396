# CPack runs this on the staged files, just before it packs them.
set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})

if(CPACK_GENERATOR STREQUAL "DEB")
  # Debian wants a changelog, and wants it and manual pages compressed.
  string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
  file(WRITE ${prefix}/share/doc/flowrun/changelog
    "flowrun (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
    "  * Version ${CPACK_PACKAGE_VERSION}. The git history lists its changes.\n\n"
    " -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")
  execute_process(COMMAND gzip -9n doc/flowrun/changelog man/man1/flowrun.1
    WORKING_DIRECTORY ${prefix}/share COMMAND_ERROR_IS_FATAL ANY)
else()
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/bundle ${prefix} ${CPACK_FLOWRUN_NO_JBIG}
    COMMAND_ERROR_IS_FATAL ANY)
endif()
