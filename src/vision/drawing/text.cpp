#include "vision/drawing/text.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "base/embedded.h"
#include "base/utf8.h"

#define STBTT_STATIC
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb/stb_truetype.h>

namespace lobula {

std::span<const EmbeddedFile> label_font_files();

namespace {

const stbtt_fontinfo& label_font() {
  static const stbtt_fontinfo font = [] {
    stbtt_fontinfo loaded{};
    stbtt_InitFont(&loaded, reinterpret_cast<const unsigned char*>(label_font_files().front().content.data()), 0);
    return loaded;
  }();
  return font;
}

struct PlacedGlyph {
  int glyph;
  float x;
};

void add_ink(Picture& ink, const PlacedGlyph& placed, int baseline, float scale) {
  const float whole = std::floor(placed.x);
  int width = 0;
  int height = 0;
  int left = 0;
  int top = 0;
  unsigned char* bitmap = stbtt_GetGlyphBitmapSubpixel(&label_font(), scale, scale, placed.x - whole, 0, placed.glyph,
                                                       &width, &height, &left, &top);
  if (bitmap == nullptr) return;
  left += static_cast<int>(whole);
  top += baseline;
  for (int y = std::max(top, 0); y < std::min(top + height, ink.height()); ++y) {
    std::uint8_t* row = ink.row(y);
    for (int x = std::max(left, 0); x < std::min(left + width, ink.width()); ++x)
      row[x] = std::min(255, row[x] + bitmap[(y - top) * width + x - left]);
  }
  stbtt_FreeBitmap(bitmap, nullptr);
}

}  // namespace

Picture render_text(std::string_view text, int height, int max_width) {
  const stbtt_fontinfo& font = label_font();
  const float margin = static_cast<float>(height) / 16;
  const float scale = stbtt_ScaleForPixelHeight(&font, static_cast<float>(height) - 2 * margin);
  int ascent = 0;
  stbtt_GetFontVMetrics(&font, &ascent, nullptr, nullptr);

  std::vector<PlacedGlyph> glyphs;
  float x = 3 * margin;
  for (const char32_t point : code_points(text)) {
    if (x >= static_cast<float>(max_width)) break;
    const int glyph = stbtt_FindGlyphIndex(&font, static_cast<int>(std::max(point, U' ')));
    int advance = 0;
    stbtt_GetGlyphHMetrics(&font, glyph, &advance, nullptr);
    glyphs.push_back({glyph, x});
    x += scale * static_cast<float>(advance);
  }

  Picture ink(std::min(static_cast<int>(std::ceil(x + 3 * margin)), max_width), height, PixelFormat::Grey);
  const auto baseline = static_cast<int>(std::lround(margin + scale * static_cast<float>(ascent)));
  for (const PlacedGlyph& placed : glyphs) add_ink(ink, placed, baseline, scale);
  return ink;
}

}  // namespace lobula
