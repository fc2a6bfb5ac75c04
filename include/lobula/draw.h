#pragma once

#include "lobula/picture.h"
#include "lobula/results.h"

namespace lobula {

/// An Rgb copy of the picture with all of its result on it. A class always has the same colour.
Picture draw(const PictureView& picture, const Result& result);

}  // namespace lobula
