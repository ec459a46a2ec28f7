#include "models/declare/head_type.h"

#include "base/log.h"

namespace lathe {

BlockType head_type_for(const Tensor& head, BlockType wanted, bool may_stay) {
  const size_t columns = head.columns();
  BlockType type = wanted;
  if (columns % block_info(type).weights != 0) type = BlockType::Q8_0;
  if (columns % block_info(type).weights != 0) type = head.type;
  if (type != wanted) {
    log::warning("{} falls back to {} for {}, whose row length, {}, is not a multiple of {}",
                 block_info(wanted).name, block_info(type).name, head.name, columns,
                 block_info(wanted).weights);
  }
  if (!may_stay || row_bytes(head.type, columns) >= row_bytes(type, columns)) return type;
  log::info("{} stays {}, which is smaller than {}", head.name, block_info(head.type).name,
            block_info(type).name);
  return head.type;
}

}  // namespace lathe
