# Each folder uses only those before it.
foreach(folder IN ITEMS core ir job formats ops report checks graph backend kernel plan run results
  batch conformance cli)
  add_subdirectory(${folder})
endforeach()
