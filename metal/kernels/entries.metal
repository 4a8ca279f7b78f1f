// The parameters of a copy, and how it finds, reads and writes entries. See portable/copies.py.
#include "convert.metal"

using From = Unsigned<FROM_BITS>;
using To = Unsigned<TO_BITS>;

struct Axis {
  uint size, destination_stride, source_stride, padding;
};

struct Parameters {
  uint groups, entries, rank, padding;
  uint destination_offset, source_offset, more_padding[2];
  Axis axes[32];  // fastest first
};

struct Offsets {
  uint destination, source;
};

inline Offsets advanced(Offsets from, constant Axis& axis, uint steps) {
  return {from.destination + steps * axis.destination_stride, from.source + steps * axis.source_stride};
}

// Where an entry lies, given its number among the axes from `first_axis` on.
inline Offsets locate(constant Parameters& p, uint number, uint first_axis) {
  Offsets offsets = {p.destination_offset, p.source_offset};
  for (uint axis = first_axis; axis + 1 < p.rank; ++axis) {
    offsets = advanced(offsets, p.axes[axis], number % p.axes[axis].size);
    number /= p.axes[axis].size;
  }
  return advanced(offsets, p.axes[p.rank - 1], number);
}

// An entry of the source, in the destination's type.
struct Entry {
  To components[TO_COMPONENTS];
};

inline Entry load(device const From* source, uint index) {
  const ulong real = convert(source[index * FROM_COMPONENTS]);
  const ulong sign = ulong(CONJUGATE) << (TO_BITS - 1);
  const ulong imaginary = FROM_COMPONENTS == 2 ? convert(source[2 * index + 1]) ^ sign : 0;
  Entry loaded;
  loaded.components[TO_COMPONENTS - 1] = To(imaginary);
  loaded.components[0] = To(TO_KIND == kBoolean ? real | imaginary : real);
  return loaded;
}
