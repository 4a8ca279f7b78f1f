// The parameters of a copy, and how it finds and reads entries. See portable/copies.py.
// include common.wgsl
// include convert.wgsl

struct Axis {
    size: u32,
    destination_stride: u32,
    @size(8) source_stride: u32,
}

struct Parameters {
    groups: u32,
    entries: u32,
    @size(8) rank: u32,
    @size(16) offsets: vec2u,
    axes: array<Axis, 32>, // fastest first
}

@group(0) @binding(0) var<uniform> parameters: Parameters;
@group(0) @binding(2) var<storage> source: array<u32>;

const FROM_SIZE = FROM_BITS * FROM_COMPONENTS;
const TO_SIZE = TO_BITS * TO_COMPONENTS;
const FROM_WORDS = max(FROM_SIZE / 32u, 1u);
const TO_WORDS = max(TO_SIZE / 32u, 1u);

// Pairs of distances hold the destination's, then the source's.
fn strides(axis: u32) -> vec2u {
    return vec2u(parameters.axes[axis].destination_stride, parameters.axes[axis].source_stride);
}

// Where an entry lies, given its number among the axes from `first_axis` on.
fn locate(number: u32, first_axis: u32) -> vec2u {
    var offsets = parameters.offsets;
    var rest = number;
    for (var axis = first_axis; axis + 1u < parameters.rank; axis++) {
        offsets += rest % parameters.axes[axis].size * strides(axis);
        rest /= parameters.axes[axis].size;
    }
    return offsets + rest * strides(parameters.rank - 1u);
}

// The bits of an entry of the source, in the destination's type.
fn load(index: u32) -> vec4u {
    const PER_WORD = max(32u / FROM_SIZE, 1u);
    var bits = vec4u();
    for (var i = 0u; i < FROM_WORDS; i++) {
        bits[i] = source[index / PER_WORD * FROM_WORDS + i];
    }
    bits.x = extractBits(bits.x, index % PER_WORD * FROM_SIZE, 32u / PER_WORD);
    return convert(bits);
}
