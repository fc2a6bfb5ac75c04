#include "lobula/npy.h"

#include "base/files.h"
#include "support/files.h"

namespace lobula {
namespace {

using namespace std::string_literals;

Tensor read_content(const std::string& content) {
  const test::ScratchFolder folder;
  write_file(folder / "array.npy", content);
  return read_npy(folder / "array.npy");
}

std::string npy(const std::string& type, const std::string& fortran, const std::string& shape) {
  const std::string header = "{'descr': '" + type + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header;
}

TEST(Npy, EveryTypeAndRankSurvivesARoundTrip) {
  const test::ScratchFolder folder;
  for (int type = 0; type <= static_cast<int>(DataType::Bool); ++type) {
    for (const Tensor& values : {Tensor::from<float>({}, {7}), Tensor::from<float>({2, 1, 2}, {0, 1, 2, 3}),
                                 Tensor::from<float>({1}, {5}), Tensor(DataType::Float32, {3, 0})}) {
      const Tensor written = values.cast(static_cast<DataType>(type));
      write_npy(folder / "a.npy", written);
      const Tensor read = read_npy(folder / "a.npy");
      EXPECT_EQ(read.type(), written.type());
      EXPECT_EQ(read.shape(), written.shape());
      EXPECT_TRUE(std::ranges::equal(read.bytes(), written.bytes()));
      EXPECT_EQ((std::filesystem::file_size(folder / "a.npy") - written.bytes().size()) % 64, 0);
    }
  }
}

TEST(Npy, ReadsFortranOrder) {
  const Tensor tensor = read_content(npy("|u1", "True", "(2, 3)") + "\1\4\2\5\3\6");
  EXPECT_EQ(tensor.shape(), (Shape{2, 3}));
  EXPECT_TRUE(std::ranges::equal(tensor.values<std::uint8_t>(), std::vector{1, 2, 3, 4, 5, 6}));
}

TEST(Npy, ReadsBigEndianNumbers) {
  EXPECT_EQ(read_content(npy(">f4", "False", "(1,)") + "\x3f\xc0\0\0"s).values<float>()[0], 1.5F);
}

TEST(Npy, RefusesWhatItCannotRead) {
  const auto expect_refusal = [](const std::string& content, const std::string& word) {
    test::expect_error<InputError>([&] { read_content(content); }, {"array.npy", word});
  };
  expect_refusal(npy("<c8", "False", "(1,)") + "12345678", "'<c8'");
  expect_refusal(npy("<f4", "False", "(1000000000,)") + "1234", "holds 4");
  expect_refusal(npy("<f4", "False", "(4294967296, 4294967296)"), "limit");
  expect_refusal(npy("<f4", "False", "(-1,)"), "damaged");
  expect_refusal("PK\3\4", ".npz");
  const std::string whole = npy("<f4", "False", "(1,)") + "1234";
  for (std::size_t size = 0; size < whole.size(); ++size) expect_refusal(whole.substr(0, size), "save");
}

}  // namespace
}  // namespace lobula
