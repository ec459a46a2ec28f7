#include "vision/clipped_linear.h"

#include "base/error.h"

namespace lathe::vision {

ClippedLinear::ClippedLinear(Device& device, const Affine& affine, bool int8, const Order& outputs)
    : matrix_(load_linear(device, affine, int8, outputs)) {
  limits_.reserve(affine.limits.size());
  for (const Weight& limit : affine.limits) limits_.push_back(limit.values().front());
  for (size_t least = 0; least < limits_.size(); least += 2) {
    if (limits_[least] <= limits_[least + 1]) continue;
    const Tensor& tensor = *affine.limits[least].tensor;
    fail("{}: tensor {} is {}, and its upper limit {}; the projector is damaged, so fetch it again",
         tensor.file->path().string(), tensor.name, limits_[least], limits_[least + 1]);
  }
}

void ClippedLinear::multiply(Device& device, Rows input, Rows spare, Rows out) const {
  if (!has_limits()) {
    device.project({input}, {{*matrix_, out}});
    return;
  }
  const Rows clipped{spare.address, input.count, input.width};
  device.clamp(input, limits_[0], limits_[1], clipped);
  device.project({clipped}, {{*matrix_, out}});
  device.clamp(out, limits_[2], limits_[3], out);
}

}  // namespace lathe::vision
