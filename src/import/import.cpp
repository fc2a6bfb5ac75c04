#include "import/import.h"

#include "import/foreign.h"
#include "import/onnx/reader.h"

namespace lobula {

Network import_network(const std::string& source, const Progress& /*progress*/) {
  refuse_foreign_file(source);
  return read_onnx(source);
}

}  // namespace lobula
