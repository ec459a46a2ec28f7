#pragma once

#include "vision/encoder.h"

// Patches that span two frames of a video, of which a still image is both.
namespace lathe::vision {

// Throws if a folder's patches span another number.
void require_two_frames(const Settings& settings);
// Gives the tower its `patch` and `second_frame`, from the convolution of that name.
void declare_two_frames(const Name& name, Encoder& encoder);

}  // namespace lathe::vision
