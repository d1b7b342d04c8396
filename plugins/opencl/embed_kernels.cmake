# Writes OUTPUT, which lists the name and text of each kernel file in FOLDER as C++ initialisers.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.cl)
set(entries "")
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
