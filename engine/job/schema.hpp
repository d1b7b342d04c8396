// The JSON Schema of job files, for editors. It is made from the loader's own tables of keys.
#pragma once

#include <string>

namespace flowrun::job {

/// Indented JSON that ends in a newline.
std::string schema_text();

}  // namespace flowrun::job
