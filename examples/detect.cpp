// Lists the objects in a picture, and draws them.
#include <lobula/lobula.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: detect MODEL PICTURE DRAWN\n";
    return 2;
  }
  try {
    const lobula::Model model(argv[1]);
    const lobula::Picture picture = lobula::read_picture(argv[2]);
    const lobula::Result result = model.run(picture, {.conf = 0.5F});
    for (const lobula::Detection& found : result.detections) std::cout << found.name << ' ' << found.score << '\n';
    lobula::write_picture(argv[3], lobula::draw(picture, result));
  } catch (const lobula::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
