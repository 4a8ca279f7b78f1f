// Stores entries of one word or more.

@group(0) @binding(1) var<storage, read_write> destination: array<u32>;

fn store(index: u32, bits: vec4u) {
    for (var i = 0u; i < TO_WORDS; i++) {
        destination[index * TO_WORDS + i] = bits[i];
    }
}
