#pragma once

#include "convert/source.h"

// Merging an adapter into the weights that are written.
namespace lathe::convert {

// Makes `tensor`, which reads the entry's base weights, add the adapter's update if it has one.
void merge_update(const Manifest::Entry& entry, SourceTensor& tensor);

// The last part of the adapter's path.
std::string adapter_name(const Adapter& adapter);

// Adds the adapter's name and checksum to those of any that the source had merged already.
void record_merge(const Adapter& adapter, Metadata& keys);

}  // namespace lathe::convert
